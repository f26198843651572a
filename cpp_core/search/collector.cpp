#include "search/collector.h"

#include <cmath>

#include "search/miss_model.h"
#include "types/core_costs.h"

namespace pgdisk {
namespace {

// A wrong interval may cost a relaxed scan some recall, a sorted one its order, a strict one a row.
constexpr float kRelaxedDeviations = 2.5F;
constexpr float kSortedDeviations = 4;
constexpr float kStrictDeviations = 5;

// For a row that is known to give NaN or NULL.
constexpr Interval kNoNumber{kNanKey - 1, kNullKey};

// A row's place in a vector that has just doubled, and its score in the pool.
constexpr size_t kBytesPerRow = 2 * (sizeof(PendingRow) + sizeof(float));
// However little memory there is, a small search should not turn into a sort of the table.
constexpr size_t kLeastRows = 1024;

}  // namespace

void Collector::start(const CoreQuery& query, size_t memory_bytes) {
  order_ = query.order;
  const auto allowed = static_cast<float>(core_allowed_misses(query.target_recall));
  target_deviations_ = query.pool == 0 ? deviations_for(allowed) : kRelaxedDeviations;
  held_out_ = query.held_out;
  wants_only_numbers_ = query.skip_nans && query.skip_nulls;
  most_rows_ = std::max(memory_bytes / kBytesPerRow, kLeastRows);
  rows_found_ = copies_found_ = 0;
  waiting_copies_.clear();
  least_bound_ = -kInfinity;
  pending_.clear();
}

void Collector::set_pool_size(size_t size) {
  pool_.reset(size);
  for (const PendingRow& pending : pending_.rows()) pool_.offer(to_bound(pending.high));
}

void Collector::add(CoreRow row, Interval interval) {
  if (row == held_out_ || (wants_only_numbers_ && interval.low == kNoNumber.low)) return;
  ++rows_found_;
  pending_.add(interval, row);
  pool_.offer(to_bound(interval.high));
}

void Collector::add_rows(Record record, Interval interval) {
  const uint64_t before = rows_found_;
  record.for_each_row([&](CoreRow row) { add(row, interval); });
  if (record.kind() == Kind::kCopies) copies_found_ += rows_found_ - before;
}

float Collector::deviations() const { return std::max(code_deviations(), kRelaxedDeviations); }

// A row is missed only if its code errs by more than this, which is as rare as the target asks.
float Collector::code_deviations() const {
  if (order_ == CORE_ORDER_RELAXED) return target_deviations_;
  return std::max(target_deviations_,
                  order_ == CORE_ORDER_SORTED ? kSortedDeviations : kStrictDeviations);
}

Interval Collector::interval_of(Record record, Score score) const {
  if (record.has_vector()) {
    const float spread = deviations() * score.deviation;
    return {to_key(score.value - spread) - 1, to_key(score.value + spread)};
  }
  if (record.kind() == Kind::kExtremeList) return {to_key(-kInfinity), kNullKey};
  if (record.kind() == Kind::kZeroList && !record.shape().metric.gives_nan_for_zero()) {
    return {-1, 0};
  }
  return kNoNumber;
}

Interval Collector::interval_of(Record record) {
  return interval_of(record, record.has_vector() ? scorer_.score(record) : Score{});
}

// Further copies of a vector can wait until they are needed, unless that would make them late.
float Collector::rank_of_next_list(Record record, Interval interval) {
  if (order_ == CORE_ORDER_STRICT || !record.has_vector()) return to_bound(interval.low);
  if (record.kind() != Kind::kCopies) waiting_copies_.push_back(interval);
  return to_bound(interval.high);
}

bool Collector::call_for_copies(Key highest) {
  const float searched = bound();
  std::erase_if(waiting_copies_, [&](Interval copies) {
    if (copies.low > highest) return false;
    least_bound_ = std::max(least_bound_, std::nextafter(to_bound(copies.high), kInfinity));
    return true;
  });
  return bound() > searched;
}

}  // namespace pgdisk
