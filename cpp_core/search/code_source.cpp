#include "search/code_source.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "types/core_costs.h"

namespace pgdisk {
namespace {

// How many records are read ahead: for the CPU's cache, and once pages have missed, for the disk.
constexpr size_t kWarmWindow = 8;
constexpr size_t kColdWindow = 32;
constexpr size_t kListRanks = 1024;

// Sorting a row takes as long as ranking it some ten times, or as getting it from a filter twice.
constexpr size_t kPassesPerSort = 8;
constexpr size_t kFilterReadsPerSort = 2;

float lowest_of(Interval interval) { return std::nextafter(to_bound(interval.low), -kInfinity); }

}  // namespace

CodeSource::CodeSource(Index& index, const Scope& scope, Collector& collector, HostSorter& sorter,
                       FilterReader& filter)
    : index_(index),
      scope_(scope),
      collector_(collector),
      filter_(filter),
      remaining_(sorter),
      list_(index.shape()) {}

void CodeSource::start(const float* point, size_t memory_bytes) {
  point_ = point;
  searched_ = nullptr;
  is_filtered_ = is_aimed_ = false;
  remaining_.reset(memory_bytes / 2);
  set_memory(memory_bytes);
  deferred_.clear();
  if (deferred_.capacity() > most_deferred_) deferred_.shrink_to_fit();
  list_ranks_.clear();
  window_.clear();
  window_size_ = kWarmWindow;
  list_id_ = kNoId;
}

void CodeSource::set_memory(size_t memory_bytes) {
  remaining_.set_memory(memory_bytes / 2);
  most_deferred_ = memory_bytes / 2 / sizeof(Candidate);
}

double CodeSource::time() const {
  const int dims = index_.shape().source_dims;
  return core_code_pass_time(dims, static_cast<double>(counts_.rows_ranked),
                             static_cast<double>(counts_.leaves)) +
         static_cast<double>(counts_.rows_looked_up) * CORE_CODE_LOOKUP_TIME +
         static_cast<double>(counts_.records) * core_look_time(dims) + filter_.time();
}

// A row has the same rank either way, so what has been taken stays so.
void CodeSource::keep_to_filter() {
  is_filtered_ = true;
  ++counts_.filtered_searches;
  remaining_.forget_candidates();
}

void CodeSource::rank_remaining_rows(RemainingRecords::Use use) {
  if (point_ != nullptr && !std::exchange(is_aimed_, true)) {
    const Codec& codec = index_.codec();
    ranker_.aim(codec.row_code(), codec.space(), index_.shape().metric, point_,
                collector_.code_deviations(), collector_.scorer().denoised());
  }
  RowCursor cursor(*index_.row_table());
  const auto rank = [&](std::span<const RowEntry> entries, uint32_t block) {
    if (is_filtered_) {
      filter_.found(entries);
      counts_.rows_looked_up += entries.size();
    }
    rank_leaf(entries, block);
  };
  const auto read = [&] {
    for (ranked_.clear(), uncoded_.clear(); cursor.next(rank); ranked_.clear(), uncoded_.clear()) {
      for (const RowEntry& entry : uncoded_) {
        ranked_.push_back({Ranked(rank_without_code(entry), entry.id), entry.row});
      }
      use(ranked_);
    }
  };
  counts_.passes += is_filtered_ ? 0 : 1;
  is_filtered_ ? filter_.read_all(cursor, read) : read();
  counts_.leaves += cursor.leaves_read();
  counts_.misses += cursor.leaves_missed();
}

// With the leaf locked.
void CodeSource::rank_leaf(std::span<const RowEntry> entries, uint32_t block) {
  products_.clear();
  for (const RowEntry& entry : entries) {
    if (entry.row == 0) throw Damage(block, "an invalid entry in the row table");
    if (point_ == nullptr) {
      ranked_.push_back({Ranked(0, entry.id), entry.row});
      continue;
    }
    index_.store().check_entry(entry, block);
    if (searched_ != nullptr && searched_->is_claimed(entry.id)) continue;
    if (entry.code == nullptr) {
      uncoded_.push_back(entry);
    } else {
      products_.emplace_back(&entry, ranker_.multiply(index_.codec().centres(), entry.code));
    }
  }
  for (const auto& [entry, product] : products_) {
    ranked_.push_back({Ranked(ranker_.rank(entry->code, product), entry->id), entry->row});
  }
  if (point_ != nullptr) counts_.rows_ranked += entries.size();
}

// If the record no longer holds the row, the row is not visible, and any rank will do.
float CodeSource::rank_without_code(const RowEntry& entry) {
  if (list_ranks_.empty()) list_ranks_.assign(kListRanks, Ranked(0, kNoId));
  Ranked& known = list_ranks_[entry.id % kListRanks];
  if (known.tag() == entry.id) return known.value();

  Interval interval{};
  if (entry.kind > Kind::kCopies) {
    list_id_ = kNoId;
    interval = collector_.interval_of(list_.reset(entry.kind));
  } else if (index_.store().is_in_file(entry.id)) {
    ++counts_.records;
    interval = collector_.interval_of(index_.store().read(entry.id).record);
  }
  known = Ranked(lowest_of(interval), entry.id);
  return known.value();
}

bool CodeSource::gather(Batch batch) {
  collector_.set_pool_size(batch.count);
  if (is_filtered_) {
    remaining_.expect(batch.count * kPassesPerSort, kFilterReadsPerSort);
  } else {
    remaining_.expect(batch.count, kPassesPerSort);
  }
  while (!collector_.is_full()) {
    if (collect_deferred_row()) continue;
    if (window_.empty() && !fill_window()) break;
    if (window_.back().rank.value() > collector_.bound()) break;
    look_closer(window_.back(), deferred_.size() < most_deferred_);
    window_.pop_back();
  }
  return true;
}

// False if none lies within the bound.
bool CodeSource::collect_deferred_row() {
  if (deferred_.empty() || deferred_.front().rank.value() > collector_.bound()) return false;
  if (deferred_.size() % kColdWindow == 0) index_.pages().yield();
  std::ranges::pop_heap(deferred_, std::greater());
  const Candidate best = deferred_.back();
  deferred_.pop_back();
  look_closer(best, false);
  return true;
}

// False if no row is left within the bound.
bool CodeSource::fill_window() {
  const auto pass = [&](RemainingRecords::Use use) { rank_remaining_rows(use); };
  RecordStore& store = index_.store();
  index_.pages().yield();
  std::array<Id, kColdWindow> ids;
  size_t count = 0;
  while (window_.size() < window_size_) {
    const std::optional<Candidate> next = remaining_.peek(pass);
    if (!next || next->rank.value() > collector_.bound()) break;
    remaining_.take(*next);
    if (!store.is_in_file(next->rank.tag())) continue;
    window_.push_back(*next);
    if (count == 0 || ids[count - 1] != next->rank.tag()) ids[count++] = next->rank.tag();
  }
  if (count == 0) return false;
  std::ranges::reverse(window_);

  for (size_t i = 0; i < count; ++i) store.touch_vector(ids[i]);
  std::array<bool, kColdWindow> missed;
  store.prefetch({ids.data(), count}, missed.data());
  const size_t misses = std::count(missed.begin(), missed.begin() + count, true);
  counts_.misses += misses;
  if (misses > 0) window_size_ = kColdWindow;
  return true;
}

// A row that is visible was in its record before the scan began, so a copy of a list serves.
void CodeSource::look_closer(Candidate candidate, bool may_defer) {
  const auto collect = [&](Record record, Interval interval) {
    if (record.find_row(candidate.row) == record.row_capacity() || !scope_.contains(record)) return;
    const float lowest = lowest_of(interval);
    if (!may_defer || !(lowest > collector_.bound()))
      return collector_.add(candidate.row, interval);
    if (deferred_.size() == deferred_.capacity()) {
      deferred_.reserve(std::min(8 * deferred_.size() + 256, most_deferred_));
    }
    deferred_.push_back({Ranked(lowest, record.id()), candidate.row});
    std::ranges::push_heap(deferred_, std::greater());
  };
  const Id id = candidate.rank.tag();
  if (id == list_id_) return collect(list_.record(), list_interval_);

  ++counts_.records;
  const LockedRecord locked = index_.store().read(id);
  const Interval interval = collector_.interval_of(locked.record);
  collect(locked.record, interval);
  if (locked->is_list()) {
    list_.assign(locked.record);
    list_id_ = id;
    list_interval_ = interval;
  }
}

void CodeSource::for_each_remaining_row(FunctionRef<void(CoreRow)> use) {
  for (const Candidate candidate : window_) use(candidate.row);
  for (const Candidate candidate : deferred_) use(candidate.row);
  rank_remaining_rows([&](std::span<const Candidate> candidates) {
    index_.pages().yield();
    for (const Candidate candidate : candidates) {
      if (!remaining_.is_taken(candidate)) use(candidate.row);
    }
  });
}

}  // namespace pgdisk
