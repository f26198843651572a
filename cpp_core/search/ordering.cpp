#include "search/ordering.h"

#include <algorithm>
#include <utility>

namespace pgdisk {
namespace {

// A batch takes time for each row that waits, so batches must grow with the rows settled.
constexpr uint64_t kSettledPerRowOfBatch = 5;

}  // namespace

void Ordering::start(const CoreQuery& query, const WantedRows& wanted, size_t memory_bytes) {
  query_ = query;
  wanted_ = wanted;
  largest_batch_ = memory_bytes / sizeof(PendingRow) + 1;
  settled_ = settled_before_filter_ = 0;
}

void Ordering::expect_at_most(uint64_t further_rows) {
  if (query_.in_pages) return;
  // A filter's rows lie much farther apart than those so far, so batches start small again.
  settled_before_filter_ = settled_;
  query_.expected_rows = std::min(query_.expected_rows, settled_ + further_rows);
  count_ = std::min(count_, planned_count());
}

// How far the search has come. The copies of one vector are many rows, but take it no farther.
uint64_t Ordering::depth() const {
  return std::min(settled_ - settled_before_filter_, collector_.distinct_rows_found() + 1);
}

size_t Ordering::planned_count() const {
  const uint64_t expected = query_.expected_rows == 0 ? kUsualRowCount : query_.expected_rows;
  const bool takes_ties_whole = query_.order == CORE_ORDER_SORTED;
  const uint64_t growth =
      (takes_ties_whole ? depth() : settled_ - settled_before_filter_) / kSettledPerRowOfBatch;
  uint64_t count = settled_ < expected ? expected - settled_ : growth + 4;
  if (query_.in_pages) {
    count = std::max<uint64_t>(growth / expected, 1) * expected - settled_ % expected;
  }
  // Without resuming, the first batch is the last, and holds all that the pool does.
  if (!query_.resume) count = std::max<uint64_t>(count, query_.pool);
  return std::min<uint64_t>(count, largest_batch_);
}

// The batch grows until it reaches past the cutoff. Nothing is settled meanwhile, so the search
// ends as one would that had asked for that many rows at once.
size_t Ordering::count_to_try(size_t within_cutoff) const {
  return std::min(planned_count(), std::max(kUsualRowCount, within_cutoff * 5 / 4 + 1));
}

size_t Ordering::count_within_cutoff() const {
  return std::ranges::count_if(
      pending_.rows(), [&](const PendingRow& row) { return wanted_.may_be_within_cutoff(row); });
}

void Ordering::begin_batch() {
  count_ = wanted_.has_cutoff() ? count_to_try(count_within_cutoff()) : planned_count();
  has_prefetched_ = false;
}

bool Ordering::has_careful_boundaries() const {
  return query_.in_pages || query_.order == CORE_ORDER_SORTED;
}

// A search misses mostly rows near its end. One long search has one end, but a run of pages has an
// end for each. So these search as if for twice as many rows, which keeps every page far from it.
Batch Ordering::rows_to_gather() const {
  const bool looks_ahead = has_careful_boundaries() && query_.order != CORE_ORDER_STRICT &&
                           settled_ >= query_.expected_rows;
  if (!looks_ahead) return {settled_, count_};
  return {depth(), count_ + std::min<uint64_t>(depth(), largest_batch_)};
}

Ordering::Outcome Ordering::try_to_settle(bool is_cold, std::vector<PendingRow>& out) {
  if (wanted_.has_cutoff()) {
    const size_t within = count_within_cutoff();
    if (within < count_) return settle_to_cutoff(is_cold, out);
    if (count_ < planned_count()) {
      count_ = count_to_try(within);
      return Outcome::kGatherAgain;
    }
  }

  sort(count_, is_cold);
  const bool lacks_copies =
      query_.order == CORE_ORDER_SORTED && collector_.call_for_copies(pending_.highest(count_));
  if (lacks_copies || recheck(count_)) return Outcome::kGatherAgain;
  if (query_.order == CORE_ORDER_SORTED) extend_over_tie();
  pending_.take(count_, out);
  settled_ += out.size();
  return Outcome::kSettled;
}

// The rows that tie with the batch's last are rechecked by now, and nothing can come between them.
void Ordering::extend_over_tie() {
  const Key last = pending_.highest(count_);
  const size_t up_to_last = std::ranges::count_if(
      pending_.rows(), [&](const PendingRow& row) { return row.high <= last; });
  if (up_to_last <= count_) return;
  count_ = std::min(up_to_last, largest_batch_);
  pending_.sort(count_);
}

Ordering::Outcome Ordering::settle_to_cutoff(bool is_cold, std::vector<PendingRow>& out) {
  if (collector_.call_for_copies(wanted_.cutoff())) return Outcome::kGatherAgain;
  do {
    pending_.keep_if([&](const PendingRow& row) { return wanted_.may_be_within_cutoff(row); });
    sort(count_, is_cold);
  } while (recheck(count_));
  pending_.take(count_, out);
  return Outcome::kReachedCutoff;
}

void Ordering::sort(size_t count, bool is_cold) {
  pending_.sort(count);
  if (is_cold && !std::exchange(has_prefetched_, true)) pending_.prefetch(count);
}

bool Ordering::recheck(size_t count) {
  if (query_.order == CORE_ORDER_STRICT) return pending_.recheck_all(count);
  const bool holds_several_pages = query_.in_pages && settled_ > 0 && count > query_.expected_rows;
  if (query_.order == CORE_ORDER_SORTED || holds_several_pages) {
    return pending_.recheck_overlaps(count);
  }
  // Past the expected rows, something filters them, and the boundary may fall anywhere. What
  // matters then is that no row is far from its rank.
  const bool is_lenient = settled_ >= query_.expected_rows && !has_careful_boundaries();
  return pending_.recheck_boundary(count, is_lenient ? settled_ / 8 : 0);
}

}  // namespace pgdisk
