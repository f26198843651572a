#include "search/effort_policy.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "types/core_costs.h"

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

constexpr uint64_t kLeastHopsBeforePass = 512;
// A query that is hard for the graph is hard for codes too. Its closer looks take about as long as
// the pass before them, up to this many hops.
constexpr uint64_t kMostHopsForCloserLooks = 512;

// Descents cannot rule out a small cluster. So a query that is still this remote after them gets
// a pass, if that takes only a few milliseconds.
constexpr float kRemotenessForPass = 4;
constexpr uint64_t kMostHopsForRemotePass = 6'700;

float relative_depth(Batch batch) {
  return static_cast<float>(batch.settled + batch.count) / kUsualRowCount;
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

EffortPolicy::EffortPolicy(const CoreQuery& query, const Shape& shape, double pass_time)
    : metric_(shape.metric),
      hops_for_pass_(static_cast<uint64_t>(pass_time / core_hop_time(shape.source_dims))),
      expected_rows_(query.expected_rows),
      allowed_hops_(query.most_hops == 0 ? UINT64_MAX : query.most_hops),
      fixed_pool_(query.pool),
      order_(query.order) {}

size_t EffortPolicy::pool_size(Batch batch) const {
  const auto [settled, count] = batch;
  if (!is_automatic()) return settled == 0 ? std::max(count, fixed_pool_) : count + fixed_pool_;
  const float depth = std::max(relative_depth(batch), 1.0F);
  const float look_ahead = effort_ * kUsualRowCount * std::pow(depth, kLookAheadExponent);
  const size_t pool = count + static_cast<size_t>(look_ahead);
  if (order_ == CORE_ORDER_STRICT) return 2 * pool + settled / 2;
  // These may be read by keyset, and a row that its own page misses is in no later one.
  return order_ == CORE_ORDER_SORTED ? pool + settled / 2 : pool;
}

float EffortPolicy::margin(Batch batch) const {
  const float depth = std::max(relative_depth(batch), kLeastDepthForMargin);
  return (is_automatic() ? kAutomaticMargin : kFixedPoolMargin) * std::pow(depth, kMarginExponent);
}

uint64_t EffortPolicy::hops_for_pass() const { return hops_for_pass_; }

uint64_t EffortPolicy::most_steps() const {
  const uint64_t whole_pass = hops_for_pass() + std::min(hops_for_pass(), kMostHopsForCloserLooks);
  return std::min(std::max(kLeastHopsBeforePass, whole_pass), allowed_hops_);
}

bool EffortPolicy::is_graph_worth_trying() const {
  return CORE_HOPS_PER_ROW * static_cast<double>(expected_rows_) <=
         static_cast<double>(most_steps());
}

EffortPolicy::Verdict EffortPolicy::judge(Batch batch, const Collector& found, BeamSearch& search) {
  const NearestNodes& nearest = search.nearest();
  if (search.look_elsewhere()) return Verdict::kLookFurther;
  // By inner product, the best rows are often remote: the longest, not the nearest in direction.
  if (nearest.remoteness() > kRemotenessForPass && !metric_.scores_by_inner_product() &&
      hops_for_pass() <= kMostHopsForRemotePass) {
    return Verdict::kLeaveGraph;
  }
  if (!(found.bound() < found.scorer().searchable_limit())) return Verdict::kLeaveGraph;

  const bool is_hard = batch.settled == 0 && is_automatic() &&
                       (nearest.are_rarely_sighted(search.frontier()) ||
                        has_late_arrivals(found.rows(), std::max(batch.count, kUsualRowCount)));
  if (!is_hard) return Verdict::kEnough;
  effort_ *= kEffortGrowth;
  return Verdict::kLookFurther;
}

}  // namespace pgdisk
