// The share of the wanted rows that a graph search has missed, once it has read every candidate
// that ranks below a bound. The rows found stand in for the true ones: the model asks how likely a
// row at each of their scores was to be overlooked. There are three ways:
//
//   misjudged   an edge led to it, but its estimate was too high
//   unsighted   it is like the rows found, but by chance no node that was read has an edge to it
//   isolated    it is unlike them, in that all the nodes that lead to it lie beyond the bound
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "search/beam_search.h"

namespace pgdisk {

// A query's candidates are read in order of their estimate less so many standard errors.
inline constexpr float kQueryMargin = 0.6F;

// The number of standard errors that an estimate is too high by in only this share of cases.
float deviations_for(float share);

class MissModel {
 public:
  // A bound that was found after so many steps need not be found again before this many.
  static uint64_t holds_until(uint64_t steps) { return steps + steps / 4 + 6; }

  // `depth` counts the rows up to the last one wanted. The search must keep its nearest().
  MissModel(const BeamSearch& search, Metric metric, size_t depth);

  // Adds wanted rows: a sample of their scores, and how many it stands for. At most twice. If
  // only the `nearest` few are wanted, the others still tell how widely the search has looked.
  void add_rows(std::span<const float> scores, float count, size_t nearest = SIZE_MAX);

  // Once the search has reached this bound.
  float missed_share(float bound) const { return evaluate(bound).share + unsighted_; }
  // The least bound from `least` on that is expected to leave no more than this share missed.
  float bound_for(float share, float least) const;
  // The search has reached a bound, which only now shows whether that was enough. If it was not,
  // this gives a higher one.
  std::optional<float> bound_after(float reached, float share) const;

 private:
  static constexpr size_t kScoresPerSample = 12;

  struct Row {
    float score;
    float weight;
  };
  struct Value {
    float share;
    float decline;  // of the share, as the bound rises
  };

  float mean_score() const { return static_cast<float>(score_sum_ / weight_); }
  float scale() const;
  // These two leave out the unsighted share, whose decline cannot be foreseen.
  Value evaluate(float bound) const;
  float solve(float share, float least) const;

  float error_;
  float reach_;  // 0 unless scores are inner products
  float unsighted_;
  float isolated_at_mean_;

  std::array<Row, 2 * kScoresPerSample> rows_{};
  size_t row_count_ = 0;
  double weight_ = 0;
  double score_sum_ = 0;
};

}  // namespace pgdisk
