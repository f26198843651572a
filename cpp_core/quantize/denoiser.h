// Takes out of a query the directions in which rows hardly differ.
//
// A code errs alike in all directions, so an estimated product errs in proportion to the whole
// query, even if most of that changes no row's rank. With S the covariance of the differences
// between rows and v the variance of a code's error, S (S + v)^-1 q is the query whose estimates
// come nearest to the truth for q: a Wiener filter. docs/unlike-queries.md has the figures.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "simd/aligned.h"

namespace pgdisk {

// The query is `point` plus a rest, whose product is nearly the same with every row.
struct DenoisedQuery {
  // A row that is unlike the others may have any product with the rest. So an estimate for the
  // whole query prevails where it shows, by so many of its standard errors, that the row is better.
  static constexpr float kDeviationsToOverrule = 4.5F;

  simd::Aligned<float> point;
  float rest_score = 0;      // of the rows' mean
  float rest_deviation = 0;  // of the rest's product with a difference of length 1 between rows
  float mean_squared_norm = 0;
};

// The filter's entries lie within [-1, 1], and are kept as multiples of this.
inline constexpr float kFilterUnit = 1.0F / INT16_MAX;

// Sets the other fields from `point`, which must be the filter's product with `query`.
void describe_rest(const float* query, std::span<const float> mean, DenoisedQuery& denoised);

class FilterFit {
 public:
  explicit FilterFit(size_t dims);

  static size_t memory_bytes(size_t dims) { return (2 * dims + kBlock) * dims * sizeof(float); }

  // Only its direction counts. It may be zero.
  void add(const float* difference);
  size_t size() const { return size_; }

  // Shows the filter's rows in order. It calls `yield` often.
  void finish(FunctionRef<void()> yield, FunctionRef<void(std::span<const int16_t>)> use);

 private:
  static constexpr size_t kBlock = 128;

  void add_block();
  void factorize(FunctionRef<void()> yield);

  size_t dims_;
  size_t size_ = 0;
  simd::Aligned<float> block_;   // the latest differences, dimension by dimension
  simd::Aligned<float> matrix_;  // only its lower triangle is used
};

}  // namespace pgdisk
