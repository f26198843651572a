#include "search/effort_policy.h"

#include <algorithm>
#include <cmath>

#include "types/core_costs.h"

namespace pgdisk {
namespace {

constexpr size_t kMostUsedScores = 32;

// Below this a pass saves little, whatever the estimates of the index's size say.
constexpr uint64_t kLeastHopsBeforePass = 512;

// Descents cannot rule out a small cluster. So a query that is still this remote after them gets
// a pass, if that takes only a few milliseconds.
constexpr float kRemotenessForPass = 4;
constexpr double kMostHopsForRemotePass = 6'700;

}  // namespace

void EffortPolicy::start(const CoreQuery& query, const Metapage& meta, double pass_time) {
  const int dims = meta.shape.source_dims;
  query_ = query;
  metric_ = meta.shape.metric;
  calibration_ = meta.calibration;
  // Without a sample, an index denoises queries only under inner product with uneven norms. That is
  // for matching two kinds of things, such as users and items.
  are_queries_unlike_rows_ = meta.filter_root != 0;
  hops_for_pass_ = pass_time / core_hop_time(dims);
  hops_per_look_ = core_look_time(dims) / core_hop_time(dims);
  rows_returned_ = rows_used_ = 0;
  used_scores_.clear();
  used_stride_ = 1;
}

void EffortPolicy::note_row(float score, bool was_used) {
  ++rows_returned_;
  if (!was_used || !std::isfinite(score) || rows_used_++ % used_stride_ != 0) return;
  used_scores_.push_back(score);
  if (used_scores_.size() < kMostUsedScores) return;
  for (size_t i = 0; i < kMostUsedScores / 2; ++i) used_scores_[i] = used_scores_[2 * i];
  used_scores_.resize(kMostUsedScores / 2);
  used_stride_ *= 2;
}

size_t EffortPolicy::begin_batch(Batch batch) {
  batch_ = batch;
  least_bound_ = -kInfinity;
  const auto [settled, count] = batch;
  const size_t least = is_automatic() ? kUsualRowCount : query_.pool;
  return settled == 0 ? std::max(count, least) : count + query_.pool;
}

// The target is for the rows that the caller keeps. A filter may keep only those near the bound,
// which are the likeliest to be missed.
MissModel EffortPolicy::model_of(const Collector& found, const BeamSearch& search) const {
  MissModel model(search, metric_, depth());
  const float kept_share =
      static_cast<float>(rows_used_ + 1) / static_cast<float>(rows_returned_ + 1);
  model.add_rows(found.pool(), kept_share * static_cast<float>(batch_.count), batch_.count);
  // In any other order, a row that is found late is lost or misplaced. So the safety of the earlier
  // rows cannot make up for misses among these.
  if (query_.order == CORE_ORDER_RELAXED && !query_.in_pages) {
    model.add_rows(used_scores_, static_cast<float>(rows_used_));
  }
  return model;
}

float EffortPolicy::allowed_share(const BeamSearch& search) const {
  // Trials are for few rows, which take fewer steps.
  const double usual_steps = static_cast<double>(search.steps()) *
                             std::sqrt(Calibration::kRows / static_cast<double>(depth()));
  // The last few rows are harder to find than the model says, and too rare for trials to show it.
  const double allowed = core_allowed_misses(query_.target_recall);
  const double reserve = std::sqrt(std::max(core_effort(query_.target_recall), 1.0));
  return static_cast<float>(allowed / reserve) /
         calibration_.factor(static_cast<uint64_t>(usual_steps), are_queries_unlike_rows_);
}

float EffortPolicy::bound(const Collector& found, const BeamSearch& search) const {
  return model_of(found, search)
      .bound_for(allowed_share(search), std::max(found.bound(), least_bound_));
}

EffortPolicy::Verdict EffortPolicy::judge(const Collector& found, BeamSearch& search) {
  const double effort = core_effort(query_.target_recall);
  if (search.look_elsewhere(static_cast<float>(effort))) return Verdict::kLookFurther;
  // By inner product, the best rows are often remote: the longest, not the nearest in direction.
  if (search.nearest().remoteness() > kRemotenessForPass && !metric_.scores_by_inner_product() &&
      hops_for_pass_ <= kMostHopsForRemotePass * effort) {
    return Verdict::kLeaveGraph;
  }
  if (!(found.bound() < found.scorer().searchable_limit())) return Verdict::kLeaveGraph;
  if (!is_automatic()) return Verdict::kEnough;

  const std::optional<float> further =
      model_of(found, search).bound_after(bound(found, search), allowed_share(search));
  least_bound_ = further.value_or(least_bound_);
  return further ? Verdict::kLookFurther : Verdict::kEnough;
}

bool EffortPolicy::has_spent_a_pass(uint64_t steps) const {
  if (query_.most_hops != 0 && steps >= query_.most_hops) return true;
  if (steps < kLeastHopsBeforePass) return false;
  // A query that is hard for the graph is hard for the codes too, as one for more rows would be.
  const auto hops = static_cast<double>(steps);
  return hops >= hops_for_pass_ + core_closer_looks(hops / CORE_HOPS_PER_ROW) * hops_per_look_;
}

bool EffortPolicy::is_graph_worth_trying() const {
  const double hops = CORE_HOPS_PER_ROW * static_cast<double>(query_.expected_rows);
  return !has_spent_a_pass(static_cast<uint64_t>(std::min(hops, 1e18)));
}

bool EffortPolicy::can_afford_pass() const {
  return query_.most_hops == 0 || hops_for_pass_ <= static_cast<double>(query_.most_hops);
}

}  // namespace pgdisk
