#include "search/stop_rule.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace pgdisk {
namespace {

// In standard errors of an estimate. The more nodes lie near the bound, the more a margin lets in,
// so hard queries get more work than easy ones.
constexpr float kAutomaticMargin = 1.1F;
constexpr float kFixedPoolMargin = 0.6F;

// The rows at risk are those near the boundary, and their share falls as the depth grows.
constexpr float kMarginExponent = -0.25F;
constexpr float kLeastDepthForMargin = 0.2F;
constexpr float kLookAheadExponent = 2.0F / 3;

constexpr float kEffortGrowth = 2.2F;

float relative_depth(uint64_t settled, size_t count) {
  return static_cast<float>(settled + count) / kUsualRowCount;
}

// On easy data, rows turn up nearly in order. On hard data good ones still do as the search ends.
bool has_late_arrivals(std::span<const PendingRow> arrivals, size_t count) {
  constexpr size_t kRowsPerLateOne = 12;
  const size_t first_late = std::max(arrivals.size() * 3 / 5, count * 6 / 5);
  if (first_late >= arrivals.size()) return false;

  std::vector<Key> keys(arrivals.size());
  std::ranges::transform(arrivals, keys.begin(), &PendingRow::high);
  std::ranges::nth_element(keys, keys.begin() + static_cast<ptrdiff_t>(count));
  const auto is_among_nearest = [&](const PendingRow& row) { return row.high < keys[count]; };
  const size_t late = std::ranges::count_if(arrivals.subspan(first_late), is_among_nearest);
  return late > count / kRowsPerLateOne;
}

}  // namespace

size_t StopRule::pool_size(uint64_t settled, size_t count) const {
  if (!is_automatic()) return settled == 0 ? std::max(count, fixed_pool_) : count + fixed_pool_;
  const float depth = std::max(relative_depth(settled, count), 1.0F);
  const float look_ahead = effort_ * kUsualRowCount * std::pow(depth, kLookAheadExponent);
  const size_t pool = count + static_cast<size_t>(look_ahead) + extra_rows_;
  return is_strict_ ? 2 * pool + settled / 2 : pool;
}

float StopRule::margin(uint64_t settled, size_t count) const {
  const float depth = std::max(relative_depth(settled, count), kLeastDepthForMargin);
  return (is_automatic() ? kAutomaticMargin : kFixedPoolMargin) * std::pow(depth, kMarginExponent);
}

bool StopRule::grow_if_hard(const PendingRows& found, size_t count) {
  if (!is_automatic() || !has_late_arrivals(found.rows(), std::max(count, kUsualRowCount))) {
    return false;
  }
  effort_ *= kEffortGrowth;
  return true;
}

}  // namespace pgdisk
