// The points that vectors are stored relative to. What is left of a vector once the best multiple
// of a centre is taken out is shorter, and so loses less to rounding.
#pragma once

#include <cstdint>
#include <vector>

#include "simd/aligned.h"
#include "simd/floats.h"

namespace pgdisk {

class Centre {
 public:
  Centre(const float* values, size_t dims)
      : values_(values, values + dims), squared_norm_(simd::dot(values, values, dims)) {}

  const float* values() const { return values_.data(); }
  float squared_norm() const { return squared_norm_; }

  struct Split {
    float weight;
    float squared_residual;
  };
  // point = weight * centre + residual, with the two at a right angle.
  Split split(const float* point, float* residual) const {
    const size_t dims = values_.size();
    const float weight =
        squared_norm_ > 1e-30F ? simd::dot(point, values(), dims) / squared_norm_ : 0;
    return {weight, simd::subtract(point, weight, values(), dims, residual)};
  }

 private:
  simd::Aligned<float> values_;
  float squared_norm_;
};

// They are numbered from 1, in one byte. A centre never changes once a vector refers to it.
class Centres {
 public:
  static constexpr size_t kMost = UINT8_MAX;

  size_t size() const { return centres_.size(); }
  const Centre& operator[](size_t number) const { return centres_[number - 1]; }
  void add(const float* values, size_t dims) { centres_.emplace_back(values, dims); }

  struct Fit : Centre::Split {
    uint8_t number;
  };
  // Splits the point by the centre that leaves the least of it.
  Fit fit(const float* point, float* residual) const {
    Fit best{centres_.front().split(point, residual), 1};
    for (size_t number = 2; number <= size(); ++number) {
      const Centre::Split split = (*this)[number].split(point, residual);
      if (split.squared_residual < best.squared_residual) {
        best = {split, static_cast<uint8_t>(number)};
      }
    }
    if (best.number != size()) (*this)[best.number].split(point, residual);
    return best;
  }

 private:
  std::vector<Centre> centres_;
};

}  // namespace pgdisk
