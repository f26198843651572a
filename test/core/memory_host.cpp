#include "memory_host.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

namespace pgdisk::test {
namespace {

// A breach of the host's contract would hang or crash a server, so no test may catch it.
void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the core broke a rule of the host: %s\n", rule);
  std::abort();
}

bool guard(void (*call)(void*), void* argument) {
  try {
    call(argument);
    return true;
  } catch (const ServerError&) {
    return false;
  }
}

const void* data_or_null(const Vector& vector) { return vector.empty() ? nullptr : vector.data(); }

constexpr uint64_t kBlocksPerStripe = 1 << 20;

struct ScanState {
  MemoryHost& host;
  const Vector& query;
  std::vector<std::pair<int64_t, uint64_t>> sorted;
  size_t position = 0;
};

}  // namespace

struct Callbacks {
  static MemoryHost& host(void* context) { return *static_cast<MemoryHost*>(context); }
  static MemoryHost& unlocked(void* context) {
    require(host(context).locks_.empty(), "no page is locked at this call");
    return host(context);
  }
  static ScanState& scan(void* context) {
    auto& state = *static_cast<ScanState*>(context);
    unlocked(&state.host);
    return state;
  }

  static void yield(void* context) {
    if (unlocked(context).at_yield) host(context).at_yield();
  }

  static CorePage lock(void* context, uint32_t block, bool exclusive) {
    MemoryHost& self = host(context);
    if (block >= self.pages.size()) throw ServerError{};
    require(!std::ranges::contains(self.locks_, block, &MemoryHost::Lock::block),
            "no page is locked twice");
    self.locks_.push_back({block, exclusive});
    if (self.is_cold) self.cold_blocks_read.insert(block);
    return {self.pages[block].data(), static_cast<int>(block)};
  }

  static void unlock(void* context, int handle) {
    const auto is_it = [&](auto lock) { return lock.block == static_cast<uint32_t>(handle); };
    require(std::erase_if(host(context).locks_, is_it) == 1, "only a locked page is unlocked");
  }

  static void prefetch(void* context, const uint32_t* blocks, int count, bool* missed) {
    const MemoryHost& self = unlocked(context);
    for (int i = 0; i < count; ++i) {
      missed[i] = self.is_cold && !self.cold_blocks_read.contains(blocks[i]);
    }
  }

  static void write(void* context, const CoreWrite* writes, int count) {
    MemoryHost& self = host(context);
    auto previous = self.locks_.end();
    for (const CoreWrite& write : std::span(writes, count)) {
      const auto lock = std::ranges::find(self.locks_, write.handle, &MemoryHost::Lock::block);
      require(lock != self.locks_.end() && lock->exclusive, "changed pages are locked exclusively");
      require(previous == self.locks_.end() || previous <= lock, "writes come in lock order");
      require(
          write.offset >= CORE_PAGE_HEADER_BYTES && write.offset + write.length <= CORE_PAGE_BYTES,
          "writes stay within a page");
      std::memcpy(&self.pages[lock->block][write.offset], write.bytes, write.length);
      self.dirty_blocks.insert(lock->block);
      self.pages_written += std::exchange(previous, lock) != lock ? 1 : 0;
    }
    if (self.after_write) self.after_write();
  }

  static bool acquire(void* context, CoreLock lock, CoreKey, bool may_wait) {
    MemoryHost& self = unlocked(context);
    require(!self.is_key_locked_, "a key's lock comes last");
    const bool is_free = lock == CORE_MERGE_LOCK          ? !self.is_merging_
                         : lock == CORE_WRITERS_SHARED    ? self.writers_ >= 0
                         : lock == CORE_WRITERS_EXCLUSIVE ? self.writers_ == 0
                                                          : true;
    if (!is_free && !may_wait) return false;
    // Waiting would never end, since the holder is further up this thread's stack.
    if (!is_free) throw ServerError{};
    self.is_merging_ |= lock == CORE_MERGE_LOCK;
    self.is_key_locked_ = lock == CORE_KEY_LOCK;
    if (lock == CORE_WRITERS_SHARED) ++self.writers_;
    if (lock == CORE_WRITERS_EXCLUSIVE) {
      self.writers_ = -1;
      ++self.exclusive_writer_locks;
    }
    return true;
  }

  static void release(void* context, CoreLock lock, CoreKey) {
    MemoryHost& self = host(context);
    if (lock == CORE_MERGE_LOCK) {
      self.is_merging_ = false;
    } else if (lock == CORE_KEY_LOCK) {
      self.is_key_locked_ = false;
    } else {
      self.writers_ = std::max(0, self.writers_ - 1);
    }
  }

  static CorePages pages(MemoryHost& self) {
    return {
        .context = &self,
        .guard = guard,
        .yield = yield,
        .block_count = [](void* c) { return static_cast<uint32_t>(host(c).pages.size()); },
        .lock = lock,
        .unlock = unlock,
        .prefetch = prefetch,
        .last_address = [](void* c, uint32_t block) -> const uint8_t* {
          return block < host(c).pages.size() ? host(c).pages[block].data() : nullptr;
        },
        .write = write,
        .extend =
            [](void* c) {
              unlocked(c).pages.emplace_back();
              return static_cast<uint32_t>(host(c).pages.size() - 1);
            },
        .find_room =
            [](void* c) {
              return unlocked(c).has_room_.empty() ? CORE_NO_BLOCK : *host(c).has_room_.begin();
            },
        .note_room =
            [](void* c, uint32_t block, bool has_room) {
              unlocked(c).has_room_.erase(block);
              if (has_room) host(c).has_room_.insert(block);
            },
        .acquire = acquire,
        .release = release,
    };
  }

  static CoreDistanceKind exact_distance(void* context, CoreRow place, double* result) {
    const ScanState& state = scan(context);
    const CoreRow row = state.host.heap.row_at(place);
    if (!state.host.is_live(row)) return CORE_DISTANCE_ROW_INVISIBLE;
    if (state.host.vector_of(row).empty() || state.query.empty()) return CORE_DISTANCE_NULL;
    *result = distance(state.host.options.metric, state.host.vector_of(row), state.query);
    return CORE_DISTANCE_VALUE;
  }

  static CoreScanHost scan_host(ScanState& state) {
    return {
        .context = &state,
        .exact_distance = exact_distance,
        .prefetch_rows = [](void* c, const CoreRow*, int) { scan(c); },
        .sort_begin = [](void* c) { scan(c).sorted.clear(); },
        .sort_put =
            [](void* c, const int64_t* keys, const uint64_t* values, int count) {
              for (int i = 0; i < count; ++i) scan(c).sorted.emplace_back(keys[i], values[i]);
              scan(c).host.sorter_bytes = scan(c).sorted.capacity() * sizeof scan(c).sorted[0];
            },
        .sort_finish =
            [](void* c) {
              std::ranges::sort(scan(c).sorted);
              scan(c).position = 0;
            },
        .sort_next =
            [](void* c, int64_t* key, uint64_t* value) {
              if (scan(c).position == scan(c).sorted.size()) return false;
              std::tie(*key, *value) = scan(c).sorted[scan(c).position++];
              return true;
            },
    };
  }

  static CoreBuildHost build_host(MemoryHost& self) {
    return {
        .context = &self,
        .guard = guard,
        .yield = yield,
        .report_progress =
            [](void*, CoreBuildPhase, uint64_t done, uint64_t total) {
              require(done <= total, "progress stays in range");
            },
        .append_pages =
            [](void* c, const uint8_t* pages, int count) {
              for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
                std::memcpy(host(c).pages.emplace_back().data(), pages + i * CORE_PAGE_BYTES,
                            CORE_PAGE_BYTES);
              }
            },
        .spill_create =
            [](void* c) { return host(c).files_.try_emplace(host(c).next_file_++).first->first; },
        .spill_write =
            [](void* c, int file, uint64_t offset, const void* data, size_t bytes) {
              std::vector<uint8_t>& contents = host(c).files_.at(file);
              require(offset == contents.size(), "files are written in order");
              const auto* first = static_cast<const uint8_t*>(data);
              contents.append_range(std::span(first, bytes));
              host(c).bytes_spilled += bytes;
            },
        .spill_read =
            [](void* c, int file, uint64_t offset, void* data, size_t bytes) {
              const std::vector<uint8_t>& contents = host(c).files_.at(file);
              require(offset + bytes <= contents.size(), "reads stay within a file");
              std::memcpy(data, &contents[offset], bytes);
            },
        .spill_remove = [](void* c, int file) { host(c).files_.erase(file); },
    };
  }
};

CoreOptions options_for(CoreMetric metric, int dimensions) {
  return {metric, CORE_ELEMENT_FLOAT32, dimensions, 32, 100, 1.2, true, 0, 0, false, 0, false};
}

double distance(CoreMetric metric, const Vector& a, const Vector& b) {
  const auto sum = [&](auto term) {
    float total = 0;
    for (size_t i = 0; i < a.size(); ++i) total += term(a[i], b[i]);
    return static_cast<double>(total);
  };
  if (metric == CORE_METRIC_L2) {
    return std::sqrt(sum([](float x, float y) { return (x - y) * (x - y); }));
  }
  const double dot = sum([](float x, float y) { return x * y; });
  if (metric == CORE_METRIC_INNER_PRODUCT) return -dot;
  const double norms =
      sum([](float x, float) { return x * x; }) * sum([](float, float y) { return y * y; });
  return 1 - std::clamp(dot / std::sqrt(norms), -1.0, 1.0);
}

CoreRow Heap::place_of(CoreRow row) const {
  const uint64_t in_stripe = (row - 1) / stripes;
  const uint64_t block = (row - 1) % stripes * kBlocksPerStripe + in_stripe / rows_per_block;
  return (first_block + block * block_step) << 16 | (in_stripe % rows_per_block + 1);
}

CoreRow Heap::row_at(CoreRow place) const {
  const uint64_t block = ((place >> 16) - first_block) / block_step;
  const uint64_t in_stripe = block % kBlocksPerStripe * rows_per_block + (place & 0xffff) - 1;
  const CoreRow row = in_stripe * stripes + block / kBlocksPerStripe + 1;
  return row != 0 && place_of(row) == place ? row : UINT64_MAX;
}

CoreRow MemoryHost::add_to_table(Vector vector, CoreKey key) {
  keys_.push_back(key);
  table_.push_back(std::move(vector));
  is_live_.push_back(true);
  return table_.size();
}

std::vector<CoreRow> MemoryHost::live_rows() const {
  std::vector<CoreRow> rows;
  for (CoreRow row = 1; row <= table_.size(); ++row) {
    if (is_live(row)) rows.push_back(row);
  }
  return rows;
}

// Plays the server's abort.
void MemoryHost::check(bool succeeded) {
  if (succeeded) return require(locks_.empty(), "no page stays locked after a call");
  locks_.clear();
  files_.clear();
  writers_ = 0;
  is_key_locked_ = is_merging_ = false;
  throw CoreFailure(*core_last_error());
}

void MemoryHost::build(size_t memory_bytes, int threads) {
  pages.clear();
  has_room_.clear();
  const CoreBuildHost host = Callbacks::build_host(*this);
  CoreBuild* build = nullptr;
  check(core_build_create(&host, &options, memory_bytes, threads, &build));
  const std::unique_ptr<CoreBuild, void (*)(CoreBuild*)> owner(build, core_build_free);
  for (const CoreRow row : live_rows()) {
    check(core_build_add(build, heap.place_of(row), key_of(row), data_or_null(vector_of(row))));
  }
  check(core_build_finish(build));
}

CoreRow MemoryHost::insert(Vector vector, CoreKey key) {
  return write({{std::move(vector), key}}, {.arrival = CORE_ROW_URGENT});
}

CoreRow MemoryHost::write(const std::vector<NewRow>& rows, const Statement& how) {
  const CoreRow first = table_.size() + 1;
  for (const NewRow& row : rows) is_live_[add_to_table(row.vector, row.key) - 1] = false;

  statement_ = &how;
  running_.emplace_back(first, rows.size());
  const std::unique_ptr<MemoryHost, void (*)(MemoryHost*)> end_of_statement(
      this, [](MemoryHost* self) { self->running_.pop_back(); });
  const CorePages host = Callbacks::pages(*this);
  const CoreInsertHost insert_host{
      .build = Callbacks::build_host(*this),
      .held_bytes = how.memory_bytes / 16,
      .merge_bytes = how.memory_bytes,
      .file_bytes = how.file_bytes,
      .beam_width = 4,
      .count_threads = [](void* c) { return Callbacks::host(c).statement_->threads; },
      .wake_worker = [](void* c) { return Callbacks::host(c).statement_->has_worker; }};
  CoreInserter* inserter = nullptr;
  check(core_inserter_create(&host, &insert_host, &inserter));
  const std::unique_ptr<CoreInserter, void (*)(CoreInserter*)> owner(inserter, core_inserter_free);
  bool holds_rows = false;
  for (CoreRow row = first; row < first + rows.size(); ++row) {
    check(core_insert(inserter, heap.place_of(row), key_of(row), data_or_null(vector_of(row)),
                      how.arrival, &holds_rows));
  }
  if (holds_rows) check(core_inserter_flush(inserter));
  std::fill_n(is_live_.begin() + static_cast<ptrdiff_t>(first - 1), rows.size(), true);
  return first;
}

void MemoryHost::link_backlog(size_t most_rows) {
  const CorePages host = Callbacks::pages(*this);
  check(core_link_backlog(&host, most_rows, 4));
}

CoreVacuumCounts MemoryHost::remove_rows() {
  // Like the server, it decides beforehand which rows are dead.
  std::vector<bool> was_live = is_live_;
  for (const auto& [first, count] : running_) {
    std::fill_n(was_live.begin() + static_cast<ptrdiff_t>(first - 1), count, true);
  }
  auto is_dead = [&](CoreRow place) {
    const CoreRow row = heap.row_at(place);
    return row <= was_live.size() && !was_live[row - 1];
  };
  const CoreRowVisitor visitor{&is_dead,
                               [](void* context, const CoreRow* rows, int count, bool* dead) {
                                 std::transform(
                                     rows, rows + count, dead,
                                     std::ref(*static_cast<decltype(is_dead)*>(context)));
                               },
                               nullptr};
  const CorePages host = Callbacks::pages(*this);
  CoreVacuumCounts counts{};
  check(core_remove_rows(&host, &visitor, &counts));
  return counts;
}

void MemoryHost::consolidate(size_t memory_bytes) {
  const CorePages host = Callbacks::pages(*this);
  CoreVacuumCounts counts{};
  bool examined = false;
  check(core_consolidate(&host, memory_bytes, &counts, &examined));
}

uint64_t MemoryHost::learn(const std::vector<Vector>& queries) {
  std::vector<const void*> vectors(queries.size());
  std::ranges::transform(queries, vectors.begin(), data_or_null);
  const CorePages host = Callbacks::pages(*this);
  uint64_t used = 0;
  check(core_learn(&host, vectors.data(), vectors.size(), 0, 2, &used));
  return used;
}

void MemoryHost::learn_again() {
  const CorePages host = Callbacks::pages(*this);
  check(core_learn_again(&host, 0, 1));
}

std::vector<CoreRow> MemoryHost::search(const Vector& query, size_t limit, const Search& how,
                                        const std::function<bool(CoreRow)>& keep) {
  const CoreRow last_in_snapshot = table_.size();
  ScanState state{*this, query, {}};
  sorter_bytes = 0;
  cold_blocks_read.clear();
  const CorePages host = Callbacks::pages(*this);
  const CoreScanHost scan_host = Callbacks::scan_host(state);
  CoreScan* scan = nullptr;
  check(core_scan_create(&host, &scan_host, &scan));
  const std::unique_ptr<CoreScan, void (*)(CoreScan*)> owner(scan, core_scan_free);
  const size_t expected = how.hint == 0 && how.order == CORE_ORDER_RELAXED ? limit : how.hint;
  CoreQuery request{};
  request.vector = data_or_null(query);
  request.order = how.order;
  request.expected_rows = expected;
  request.pool = how.pool;
  request.beam_width = 8;
  request.resume = how.resume;
  request.memory_bytes = how.memory_bytes;
  request.most_hops = how.most_hops;
  if (how.adjust) how.adjust(request);
  if (request.held_out != 0) request.held_out = heap.place_of(request.held_out);
  check(core_scan_start(scan, &request));

  std::vector<CoreRow> found;
  bool used = true;
  size_t read = 0;
  for (CoreRow row = 0; found.size() < limit;) {
    check(core_scan_next(scan, used, &row));
    if (row == 0) break;
    row = heap.row_at(row);
    used = row <= last_in_snapshot && is_live(row) && (!keep || keep(row));
    if (used) found.push_back(row);
    ++read;
    if (const size_t passed = found.size(); passed < how.expects) {
      core_scan_expect(scan, static_cast<double>((how.expects - passed) * (read + 1)) /
                                 static_cast<double>(passed + 1));
    }
  }
  last_scan = core_scan_counts(scan);
  return found;
}

std::vector<CoreRow> MemoryHost::verify() {
  std::vector<CoreRow> stored;
  const CoreRowVisitor visitor{&stored,
                               [](void* context, const CoreRow* rows, int count, bool*) {
                                 auto& all = *static_cast<std::vector<CoreRow>*>(context);
                                 all.append_range(std::span(rows, count));
                               },
                               nullptr};
  const CorePages host = Callbacks::pages(*this);
  check(core_verify(&host, &visitor, true));
  for (CoreRow& row : stored) row = heap.row_at(row);
  std::ranges::sort(stored);
  return stored;
}

void MemoryHost::calibrate() {
  const CorePages host = Callbacks::pages(*this);
  check(core_calibrate(&host));
}

CoreStats MemoryHost::stats() {
  const CorePages host = Callbacks::pages(*this);
  CoreStats result{};
  check(core_stats(&host, &result));
  return result;
}

uint32_t MemoryHost::prewarm(uint32_t max_pages) {
  const CorePages host = Callbacks::pages(*this);
  uint32_t pages_read = 0;
  check(core_prewarm(&host, max_pages, &pages_read));
  return pages_read;
}

MemoryHost MemoryHost::after_crash() const {
  MemoryHost survivor(options);
  survivor.heap = heap;
  survivor.pages = pages;
  survivor.table_ = table_;
  survivor.keys_ = keys_;
  survivor.is_live_ = is_live_;
  return survivor;
}

}  // namespace pgdisk::test
