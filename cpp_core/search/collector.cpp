#include "search/collector.h"

namespace pgdisk {
namespace {

// A wrong interval costs a strict scan a row.
constexpr float kRelaxedCaution = 2.5F;
constexpr float kStrictCaution = 5;

}  // namespace

void Collector::start(const CoreQuery& query, size_t memory_bytes) {
  order_ = query.order;
  held_out_ = query.held_out;
  most_rows_ = memory_bytes / (2 * sizeof(PendingRow)) + 1024;
  pending_.clear();
}

void Collector::set_pool_size(size_t size) {
  pool_.reset(size);
  for (const PendingRow& pending : pending_.rows()) pool_.offer(to_bound(pending.high));
}

void Collector::add(CoreRow row, Interval interval) {
  if (row == held_out_) return;
  pending_.add(interval, row);
  pool_.offer(to_bound(interval.high));
}

void Collector::add_rows(Record record, Interval interval) {
  record.for_each_row([&](CoreRow row) { add(row, interval); });
}

float Collector::caution() const {
  return order_ == CORE_ORDER_STRICT ? kStrictCaution : kRelaxedCaution;
}

Interval Collector::interval_of(Record record, Score score) const {
  if (record.has_vector()) {
    const float spread = caution() * score.deviation;
    return {to_key(score.value - spread) - 1, to_key(score.value + spread)};
  }
  if (record.kind() == Kind::kExtremeList) return {to_key(-kInfinity), kNullKey};
  if (record.kind() == Kind::kZeroList && !record.shape().metric.gives_nan_for_zero()) {
    return {-1, 0};
  }
  return {to_key(kInfinity), kNullKey};
}

Interval Collector::interval_of(Record record) {
  return interval_of(record, record.has_vector() ? scorer_.score(record) : Score{});
}

// Further copies of a vector can wait until they are needed, unless that would make them late.
float Collector::rank_of_next_list(Record record, Interval interval) const {
  const bool can_wait = order_ == CORE_ORDER_RELAXED && record.has_vector();
  return to_bound(can_wait ? interval.high : interval.low);
}

}  // namespace pgdisk
