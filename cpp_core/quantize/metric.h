// All that differs between the metrics, except for Scorer's arithmetic. Other code asks what it
// needs to know, and never which metric it has.
//
// A vector becomes a point, and a distance a score, which sorts the same way:
//
//                    point of a row    score
//   L2               x                 |q - x|^2
//   cosine           x / |x|           the squared distance of the points
//   inner product    x / |x|^2         -<q, x>
//
// The inversion turns the half-space <q, x> >= t into a ball, so the best rows by inner product are
// neighbours in the graph whatever their norms.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/numbers.h"
#include "types/core_types.h"

namespace pgdisk {

enum class Role : uint8_t { kRow, kQuery };

// Stored on the metapage as it is.
class Metric {
 public:
  Metric() = default;
  Metric(CoreMetric code) : code_(code) {}

  bool is_known() const { return is_l2() || is_cosine() || is_inner_product(); }
  CoreMetric code() const { return static_cast<CoreMetric>(code_); }
  bool operator==(const Metric&) const = default;

  // What a vector is multiplied by, to give its point.
  float scale_for(float squared_norm, Role role) const {
    if (is_cosine()) return 1 / std::sqrt(squared_norm);
    return is_inner_product() && role == Role::kRow ? 1 / squared_norm : 1;
  }

  // The score for a value of the ordering operator.
  double score_of(double distance) const {
    if (is_l2()) return distance * std::abs(distance);
    return is_cosine() ? 2 * distance : distance;
  }

  // If not, a score is a squared distance between points, and compares with the lengths of edges.
  bool scores_by_inner_product() const { return is_inner_product(); }
  // Whether the operator subtracts from 1, so that even its smallest values have 1's rounding.
  bool rounds_near_one() const { return is_cosine(); }

  // The graph can find the rows that score below this. Those whose inner product exceeds a positive
  // one fill a ball, but those that exceed a negative one lie all around a ball.
  float searchable_limit() const { return is_inner_product() ? 0 : kInfinity; }

  bool places_zero_in_graph() const { return is_l2(); }
  // Between a zero vector outside the graph and any other, the operator gives NaN, or else 0.
  bool gives_nan_for_zero() const { return is_cosine(); }

  // Whether an estimate needs the norm of an edge's target, which the edge must then store.
  bool needs_norm_ratios() const { return is_inner_product(); }
  // Whether the longest vectors are the best for many queries, and so are kept as entry points.
  bool favors_long_vectors() const { return is_inner_product(); }

 private:
  bool is_l2() const { return code_ == CORE_METRIC_L2; }
  bool is_cosine() const { return code_ == CORE_METRIC_COSINE; }
  bool is_inner_product() const { return code_ == CORE_METRIC_INNER_PRODUCT; }

  uint16_t code_;
};
static_assert(sizeof(Metric) == 2);

}  // namespace pgdisk
