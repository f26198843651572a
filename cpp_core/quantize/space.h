// The space that the graph lives in, where every metric becomes Euclidean distance.
//
// The metric scales each vector. A fixed rotation follows, which spreads every vector evenly over
// the dimensions.
#pragma once

#include <cstdint>
#include <vector>

#include "quantize/metric.h"
#include "simd/aligned.h"

namespace pgdisk {

enum class Placement : uint8_t {
  kInGraph,
  kExtreme,  // the operators' float32 sums may overflow or vanish, so no estimate holds
  kZero,     // has no direction, under cosine or inner product
  kNull,
};

class Space {
 public:
  // Longer vectors are projected onto this many dimensions, so that a record fits a page.
  static constexpr size_t kMaxDims = 4096;
  static size_t dims_for(size_t source_dims);

  Space(Metric metric, CoreElement element, size_t source_dims);

  size_t dims() const { return dims_; }
  size_t source_bytes() const;

  // The relative standard error that projection adds to a dot product; 0 without projection.
  float projection_error() const { return projection_error_; }

  // If the result is kInGraph, the first dims() values of `point` hold the vector's image.
  Placement map(const void* vector, Role role, simd::Aligned<float>& point) const;

 private:
  Metric metric_;
  CoreElement element_;
  size_t source_dims_;
  size_t padded_dims_;
  size_t dims_;
  int stages_;
  float projection_error_;
  std::vector<float> signs_;  // for each round, scaled to keep the norm
};

}  // namespace pgdisk
