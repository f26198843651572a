#include "search/scan.h"

#include <algorithm>
#include <cmath>

namespace pgdisk {
namespace {

// How many deviations an interval spans each way. A wrong one costs a strict scan a row.
constexpr float kRelaxedCaution = 2.5F;
constexpr float kStrictCaution = 5;

constexpr uint64_t kLeastHopsBeforePass = 512;
// A hop costs about as much as this many records of a sequential pass.
constexpr size_t kRecordsPerHop = 6;
// What a deep search takes on all but the easiest data.
constexpr uint64_t kHopsPerRow = 2;

// What a remote query gets: an exact pass if that takes a few milliseconds, or else a wide search.
constexpr size_t kMostRecordsForRemotePass = 40'000;
constexpr size_t kRemotePool = 200;
constexpr size_t kRemoteEntryPoints = 64;

}  // namespace

Scan::Scan(const CorePages& pages, const CoreScanHost& host)
    : index_(pages),
      scorer_(index_.shape()),
      search_(index_.store(), scorer_),
      pending_(host, pages.guard, index_.codec().space().metric()),
      sorter_(host, pages.guard),
      remaining_(sorter_) {}

CoreScanCounts Scan::counts() const {
  CoreScanCounts counts = counts_;
  counts.hops = search_.hops();
  counts.pages_read = index_.pages().locks_taken();
  counts.pages_missed = search_.misses();
  counts.rechecks = pending_.rechecks();
  return counts;
}

void Scan::start(const CoreQuery& query) {
  if (!std::exchange(is_fresh_, false)) index_.refresh();
  query_ = query;
  if (query_.most_hops == 0) query_.most_hops = UINT64_MAX;
  pending_.clear();
  batch_.clear();
  batch_position_ = 0;
  settled_ = 0;
  remoteness_ = {};
  stop_rule_ = StopRule(query);
  last_returned_ = last_used_ = INT64_MIN;
  remaining_.reset(query.memory_bytes);
  misses_at_start_ = search_.misses();

  const Placement placement = index_.codec().space().map(query.vector, Role::kQuery, point_);
  has_point_ = placement == Placement::kInGraph && query.order != CORE_ORDER_EXACT;
  if (placement == Placement::kNull || placement == Placement::kZero) {
    stage_ = Stage::kTiedRows;
    tied_sweep_.emplace(index_.store());
    ++counts_.sequential_passes;
  } else if (!has_point_) {
    sort_remaining_rows();
  } else {
    stage_ = Stage::kGraph;
    scorer_.aim_at_query(index_.codec(), point_.data());
    search_.start({.width = static_cast<size_t>(query.beam_width),
                   .caution = caution(),
                   .memory_bytes = query.memory_bytes,
                   .held_out = query.held_out});
    take_extreme_rows();
  }
}

CoreRow Scan::next(bool previous_used) {
  if (previous_used) last_used_ = last_returned_;
  for (;;) {
    while (batch_position_ == batch_.size()) {
      if (!fill_batch()) return 0;
    }
    const PendingRow& found = batch_[batch_position_++];
    if (is_strict() && found.high < last_used_) {
      ++counts_.rows_dropped;
      continue;
    }
    last_returned_ = found.high;
    return found.row;
  }
}

bool Scan::fill_batch() {
  batch_.clear();
  batch_position_ = 0;
  if (is_gathering()) settle_batch();
  if (!batch_.empty()) return true;

  if (stage_ == Stage::kSortedRows && !sorter_.empty()) {
    batch_.push_back({{sorter_.key(), sorter_.key()}, sorter_.value()});
    sorter_.advance();
  } else if (stage_ == Stage::kTiedRows || stage_ == Stage::kTiedNullRows) {
    take_tied_rows();
  } else {
    stage_ = Stage::kDone;
  }
  return stage_ != Stage::kDone;
}

size_t Scan::next_batch_size() const {
  const uint64_t expected = query_.expected_rows == 0 ? kUsualRowCount : query_.expected_rows;
  uint64_t size = settled_ < expected ? expected - settled_ : settled_ / 5 + 4;
  // Without resuming, the first batch is the last, and holds all that the pool does.
  if (!query_.resume) size = std::max<uint64_t>(size, query_.pool);
  return std::min<uint64_t>(size, query_.memory_bytes / (8 * sizeof(PendingRow)) + 1);
}

float Scan::caution() const { return is_strict() ? kStrictCaution : kRelaxedCaution; }

uint64_t Scan::hops_for_pass() const { return index_.meta().live_records / kRecordsPerHop; }

bool Scan::pending_is_full() const {
  return pending_.rows().size() > query_.memory_bytes / (2 * sizeof(PendingRow)) + 1024;
}

void Scan::settle_batch() {
  const size_t count = next_batch_size();
  // Past the expected rows, something filters them, and the boundary may fall anywhere. What
  // matters then is that no row is far from its rank.
  const size_t tolerated = settled_ >= query_.expected_rows ? settled_ / 8 : 0;
  bool prefetched = false;
  do {
    gather(count);
    if (!is_gathering()) return;
    pending_.sort(count);
    if (search_.misses() > misses_at_start_ && !std::exchange(prefetched, true)) {
      pending_.prefetch(count);
    }
  } while (is_strict() ? pending_.recheck_all(count) : pending_.recheck_boundary(count, tolerated));

  pending_.take(count, batch_);
  settled_ += batch_.size();
  if (!query_.resume) stage_ = Stage::kDone;
}

// Finds rows until no record still to come is likely to hold one of the `count` nearest.
void Scan::gather(size_t count) {
  for (bool done = false; !done && is_gathering();) {
    pool_.reset(stage_ == Stage::kGraph ? stop_rule_.pool_size(settled_, count) : count);
    for (const PendingRow& pending : pending_.rows()) pool_.offer(to_bound(pending.high));
    if (stage_ == Stage::kGraph) {
      done = gather_from_graph(count);
    } else {
      gather_from_pass();
      done = true;
    }
    if (is_gathering() && pending_is_full()) sort_remaining_rows();
  }
}

// False if the way of gathering has changed, and it must begin again.
bool Scan::gather_from_graph(size_t count) {
  search_.frontier().set_margin(stop_rule_.margin(settled_, count));
  if (!search_graph()) return leave_graph();

  if (remoteness_.is_remote() && !stop_rule_.is_widened()) {
    if (index_.meta().live_records <= kMostRecordsForRemotePass) return leave_graph();
    search_.queue_entry_points(kRemoteEntryPoints);
    stop_rule_.widen(kRemotePool);
    return false;
  }
  // The rows whose inner product exceeds a positive one fill a ball, which the graph can search.
  // Those that exceed a negative one lie all around a ball.
  const float limit = index_.shape().is_inner_product() ? 0 : kInfinity;
  if (!(pool_.bound() < limit)) return leave_graph();
  return settled_ > 0 || !stop_rule_.grow_if_hard(pending_, count);
}

// Searches up to the pool's bound. False if it stopped short, because that cost too much.
bool Scan::search_graph() {
  const bool watches_remoteness = stop_rule_.is_automatic() && !scorer_.is_by_inner_product();
  const auto visit = [&](Record record, Score score) {
    const Interval interval = interval_of(record, score);
    take_rows(record, interval);
    if (watches_remoteness && record.is_in_graph()) remoteness_.observe(record, score.value);
    // Further copies of a vector can wait until they are needed, unless that would make them late.
    if (record.header().next != kNoId && record.kind() != Kind::kHub &&
        record.kind() != Kind::kFree) {
      const Key turn = is_strict() || !record.has_vector() ? interval.low : interval.high;
      search_.queue(Ranked(to_bound(turn), record.header().next), record.id());
    }
  };
  const uint64_t most_hops =
      std::min(std::max(kLeastHopsBeforePass, hops_for_pass()), query_.most_hops);
  bool worthwhile = query_.expected_rows <= most_hops / kHopsPerRow;
  // The reads under way are finished in any case, since their records are claimed.
  while (search_.step(worthwhile ? pool_.bound() : -kInfinity, visit)) {
    worthwhile = worthwhile && search_.steps() < most_hops &&
                 !search_.frontier().is_out_of_memory() && !pending_is_full();
  }
  return worthwhile;
}

// Goes on with a pass, if the caller can afford one. Returns false, for gather_from_graph.
bool Scan::leave_graph() {
  const bool is_affordable = hops_for_pass() <= query_.most_hops;
  stage_ = is_affordable ? Stage::kPass : Stage::kDone;
  counts_.searches_abandoned += is_affordable ? 0 : 1;
  return false;
}

void Scan::gather_from_pass() {
  const auto pass = [&](FunctionRef<void(Ranked)> use) {
    for_each_remaining_record([&](Record, Ranked rank) { use(rank); });
  };
  while (!pending_is_full()) {
    const std::optional<Ranked> next = remaining_.peek(pass);
    if (!next || next->value() > pool_.bound()) return;
    remaining_.take(*next);
    index_.pages().yield();
    const LockedRecord locked = index_.store().read(next->tag());
    take_rows(locked.record, interval_of(locked.record));
  }
}

// Nothing is known of these rows' distances, so every query must look at them.
void Scan::take_extreme_rows() {
  for (Id id = kExtremeRows; id != kNoId && !pending_is_full();) {
    if (id != kExtremeRows) index_.pages().yield();
    {
      const LockedRecord list = index_.store().read(id);
      const bool is_on_chain =
          list->kind() == Kind::kExtremeList || list->kind() == Kind::kDeadList;
      if (is_on_chain && search_.frontier().claim(id)) {
        take_rows(list.record, interval_of(list.record));
        id = list->header().next;
        if (id != kNoId) index_.store().check_reference(id, list->id());
        continue;
      }
    }
    // VACUUM freed the list after we read the link to it.
    stage_ = Stage::kPass;
    return;
  }
}

void Scan::take_rows(Record record, Interval interval) {
  const float bound = to_bound(interval.high);
  record.for_each_row([&](CoreRow row) {
    if (row == query_.held_out) return;
    pending_.add(interval, row);
    pool_.offer(bound);
  });
}

Interval Scan::interval_of(Record record, Score score) const {
  if (record.has_vector()) {
    const float spread = caution() * score.deviation;
    return {to_key(score.value - spread) - 1, to_key(score.value + spread)};
  }
  if (record.kind() == Kind::kExtremeList) return {to_key(-kInfinity), kNullKey};
  if (record.kind() == Kind::kZeroList && index_.shape().is_inner_product()) return {-1, 0};
  return {to_key(kInfinity), kNullKey};
}

Interval Scan::interval_of(Record record) {
  return interval_of(record, record.has_vector() ? scorer_.score(record) : Score{});
}

// A row never changes its record, and a record that held a row of ours never changes its vector.
template <class Use>
void Scan::for_each_remaining_record(Use use) {
  ++counts_.sequential_passes;
  Sweep(index_.store()).for_each([&](Record record) {
    if (record.row_capacity() == 0) return;
    if (!has_point_) return use(record, Ranked());
    if (search_.frontier().is_claimed(record.id())) return;
    const Ranked rank(std::nextafter(to_bound(interval_of(record).low), -kInfinity), record.id());
    if (!remaining_.is_taken(rank)) use(record, rank);
  });
}

void Scan::sort_remaining_rows() {
  stage_ = Stage::kSortedRows;
  sorter_.begin();
  const auto put = [&](CoreRow row) {
    if (Key key = 0; pending_.exact_key(row, &key)) sorter_.put(key, row);
  };
  for (const PendingRow& pending : pending_.rows()) put(pending.row);
  pending_.clear();
  for_each_remaining_record([&](Record record, Ranked) { record.for_each_row(put); });
  sorter_.finish();
}

void Scan::take_tied_rows() {
  const bool wants_nulls = stage_ == Stage::kTiedNullRows;
  Sweep& sweep = tied_sweep_.value();
  if (!sweep.next()) {
    stage_ = wants_nulls ? Stage::kDone : Stage::kTiedNullRows;
    tied_sweep_.emplace(index_.store());
    return;
  }
  for (size_t i = 0; i < sweep.size(); ++i) {
    if ((sweep[i].kind() == Kind::kNullList) != wants_nulls) continue;
    sweep[i].for_each_row([&](CoreRow row) { batch_.push_back({{0, 0}, row}); });
  }
}

}  // namespace pgdisk
