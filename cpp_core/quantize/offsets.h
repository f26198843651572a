// Points as seen from one origin: a length and a byte-a-value direction each.
//
// Pruning, edge codes and the build's distance matrices all work on offsets. Their error is
// relative to the distances at hand, however far from the centre those points lie.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/numbers.h"
#include "simd/aligned.h"
#include "simd/directions.h"

namespace pgdisk {

struct Offset {
  const uint8_t* direction;
  float length;
};

// The norm of every direction: below 2^7.5, and leaving 3.5 deviations before a value is clipped.
inline float direction_norm(size_t dims) {
  return std::min(176.0F, 18 * std::sqrt(static_cast<float>(dims)));
}

class Offsets {
 public:
  // The spare unit lets the last chunks of a code reach past `dims`.
  static size_t stride_for(size_t dims) {
    return round_up(dims, simd::kDirectionUnit) + simd::kDirectionUnit;
  }

  explicit Offsets(size_t dims)
      : dims_(dims), stride_(stride_for(dims)), norm_(direction_norm(dims)) {}

  size_t dims() const { return dims_; }
  size_t size() const { return lengths_.size(); }
  float to_cosine() const { return 1 / (norm_ * norm_); }
  Offset operator[](size_t i) const { return {&directions_[i * stride_], lengths_[i]}; }
  Offset back() const { return (*this)[size() - 1]; }

  void clear() { lengths_.clear(); }

  Offset add(const float* difference, float squared_length) {
    const float length = std::sqrt(squared_length);
    simd::to_direction(difference, length > 0 ? norm_ / length : 0, dims_, append(length));
    return back();
  }

  // `offset` must belong to another set, as must that of add_reversed.
  Offset add(Offset offset) {
    std::copy_n(offset.direction, dims_, append(offset.length));
    return back();
  }

  Offset add_reversed(Offset offset) {
    std::transform(offset.direction, offset.direction + dims_, append(offset.length),
                   [](uint8_t value) { return 2 * simd::kDirectionZero - value; });
    return back();
  }

  // Multiply the results by to_cosine(). `out` is writable to a multiple of 4.
  void dots(size_t one, const uint32_t* picks, size_t count, int16_t* out) const {
    simd::direction_dots((*this)[one].direction, directions_.data(), stride_, picks, count, dims_,
                         out);
  }

 private:
  uint8_t* append(float length) {
    lengths_.push_back(length);
    if (directions_.size() < size() * stride_) {
      directions_.resize(size() * stride_, simd::kDirectionZero);
    }
    return &directions_[(size() - 1) * stride_];
  }

  size_t dims_;
  size_t stride_;
  float norm_;
  simd::Aligned<uint8_t> directions_;
  std::vector<float> lengths_;
};

}  // namespace pgdisk
