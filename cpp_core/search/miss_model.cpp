#include "search/miss_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "base/top_k.h"

namespace pgdisk {
namespace {

// The normal distribution's tail beyond z is exp(-z * (linear + square * z)) / 2, to within a few
// percent as far as it matters here (Lin, 1989).
constexpr float kTailLinear = 0.717F;
constexpr float kTailSquare = 0.416F;

// The errors that edges state are upper bounds, and a row that one node misjudges is often read
// after all, once a later one has judged it too. About this share stays missed.
constexpr float kMisjudgedShare = 0.2F;

// Nothing that a search sees tells of isolated rows. Their share, as measured on a dozen kinds of
// data:
//   kIsolated * (mean score / bound)^kSteepness / (steps^(2/3) * depth^0.4)
// The ratio says how far around the rows the search has looked. An index's Calibration corrects it.
constexpr float kIsolated = 48;
constexpr float kSteepness = 18;

// A node's edges reach about so many times as far in score as its squared distance from the query.
constexpr float kReachPerScore = 2.6F;

constexpr int kMostNewtonSteps = 8;

}  // namespace

float deviations_for(float share) {
  const float exponent = std::max(-std::log(2 * share), 0.0F);
  return (std::sqrt(kTailLinear * kTailLinear + 4 * kTailSquare * exponent) - kTailLinear) /
         (2 * kTailSquare);
}

MissModel::MissModel(const BeamSearch& search, Metric metric, size_t depth)
    : error_(search.nearest().typical_error(search.frontier())),
      reach_(metric.scores_by_inner_product() ? search.nearest().typical_reach() : 0),
      unsighted_(search.nearest().unsighted_share(search.frontier())) {
  const auto steps = static_cast<float>(search.steps() + 1);
  isolated_at_mean_ =
      kIsolated / (std::cbrt(steps * steps) * std::pow(static_cast<float>(depth), 0.4F));
}

void MissModel::add_rows(std::span<const float> scores, float count, size_t nearest) {
  if (scores.empty()) return;
  const auto size = static_cast<double>(scores.size());
  weight_ += count;
  score_sum_ += count * std::accumulate(scores.begin(), scores.end(), 0.0) / size;
  std::vector<float> wanted;
  if (nearest > 0 && nearest < scores.size()) {
    wanted.assign(scores.begin(), scores.end());
    keep_top_k(wanted, nearest);
    // A search for a row's own vector must all but always find it, which is more than the target
    // asks. The rows at risk are those with few edges to them.
    unsighted_ *= std::sqrt(static_cast<float>(scores.size()) / static_cast<float>(nearest));
    scores = wanted;
  }
  const size_t taken = std::min(scores.size(), kScoresPerSample);
  for (size_t i = 0; i < taken; ++i) {
    rows_.at(row_count_++) = {scores[(2 * i + 1) * scores.size() / (2 * taken)],
                              count / static_cast<float>(taken)};
  }
}

// The rows' squared distance from the query. An inner product has no zero to measure that from.
float MissModel::scale() const {
  return std::max(reach_ > 0 ? reach_ / kReachPerScore : mean_score(),
                  std::numeric_limits<float>::min());
}

MissModel::Value MissModel::evaluate(float bound) const {
  const float widened = scale() + std::max(bound - mean_score(), 0.0F);
  Value value{isolated_at_mean_ * std::pow(scale() / widened, kSteepness), 0};
  value.decline = value.share * kSteepness / widened;

  // A row that was sighted is missed if its estimate is too high by the margin and the gap.
  for (const Row& row : std::span(rows_).first(error_ > 0 ? row_count_ : 0)) {
    const float z = std::min(kQueryMargin + std::max(bound - row.score, 0.0F) / error_, 10.0F);
    const float share = kMisjudgedShare * row.weight / static_cast<float>(2 * weight_) *
                        std::exp(-z * (kTailLinear + kTailSquare * z));
    value.share += share;
    value.decline += share * (kTailLinear + 2 * kTailSquare * z) / error_;
  }
  return value;
}

float MissModel::bound_for(float share, float least) const {
  return solve(std::max(share - unsighted_, share / 2), least);
}

std::optional<float> MissModel::bound_after(float reached, float share) const {
  constexpr float kTolerance = 1.1F;
  // Few sightings may also mean that the frontier has lost count, which no search can mend.
  constexpr float kLeastShareLeft = 1e-4F;
  const float foreseeable = evaluate(reached).share;
  if (!(foreseeable + unsighted_ > kTolerance * share && foreseeable > kLeastShareLeft * share))
    return {};
  const float further = solve(foreseeable / 2, reached);
  return further > reached ? std::optional(further) : std::nullopt;
}

// Newton's method, on the share's logarithm, which is nearly straight.
float MissModel::solve(float share, float least) const {
  float bound = least;
  for (int step = 0; step < kMostNewtonSteps; ++step) {
    const Value value = evaluate(bound);
    const float excess = std::log(value.share / share);
    const float rise = excess * value.share / value.decline;
    if (!std::isfinite(rise) || (rise <= 0 && bound == least)) break;
    bound = std::max(bound + rise, least);
    if (std::abs(excess) < 0.25F) break;
  }
  return bound;
}

}  // namespace pgdisk
