#include "quantize/space.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/numbers.h"
#include "base/random.h"
#include "simd/floats.h"

namespace pgdisk {
namespace {

// Part of the disk format.
constexpr uint64_t kRotationSeed = 0x7067'6469'736b;
constexpr size_t kRounds = 3;
constexpr float kLeastSquaredNorm = 1e-30F;
constexpr float kMostSquaredNorm = 1e30F;

}  // namespace

size_t Space::dims_for(size_t source_dims) {
  return std::min(kMaxDims, round_up(source_dims, simd::kDimensionUnit));
}

Space::Space(Metric metric, CoreElement element, size_t source_dims)
    : metric_(metric),
      element_(element),
      source_dims_(source_dims),
      padded_dims_(round_up(source_dims, simd::kDimensionUnit)),
      dims_(dims_for(source_dims)),
      stages_(std::bit_width(padded_dims_ - 1)),
      signs_(kRounds * padded_dims_) {
  const double kept = static_cast<double>(dims_) / static_cast<double>(padded_dims_);
  projection_error_ = static_cast<float>(std::sqrt(2 * (1 - kept) / static_cast<double>(dims_)));

  const double per_round = std::pow(0.5, stages_ / 2.0);
  const auto plain = static_cast<float>(per_round);
  const auto last = static_cast<float>(per_round / std::sqrt(kept));
  Random random(kRotationSeed);
  for (size_t i = 0; i < signs_.size(); ++i) {
    const float size = i < (kRounds - 1) * padded_dims_ ? plain : last;
    signs_[i] = random.next() % 2 == 0 ? size : -size;
  }
}

size_t Space::source_bytes() const {
  return source_dims_ * (element_ == CORE_ELEMENT_FLOAT16 ? 2 : 4);
}

Placement Space::map(const void* vector, Role role, simd::Aligned<float>& point) const {
  if (vector == nullptr) return Placement::kNull;
  point.resize(2 * padded_dims_);
  float* values = point.data();
  if (element_ == CORE_ELEMENT_FLOAT16) {
    simd::widen_halves(vector, source_dims_, values);
  } else {
    std::memcpy(values, vector, source_bytes());
  }
  std::fill(values + source_dims_, values + padded_dims_, 0.0F);

  const float squared_norm = simd::dot(values, values, padded_dims_);
  if (!(squared_norm >= kLeastSquaredNorm && squared_norm <= kMostSquaredNorm)) {
    if (std::any_of(values, values + source_dims_, [](float x) { return x != 0; })) {
      return Placement::kExtreme;
    }
    return metric_.places_zero_in_graph() ? Placement::kInGraph : Placement::kZero;
  }

  const float factor = metric_.scale_for(squared_norm, role);
  for (size_t i = 0; i < padded_dims_; ++i) values[i] *= factor;
  for (size_t round = 0; round < kRounds; ++round) {
    simd::mix(values, &signs_[round * padded_dims_], padded_dims_, stages_, values + padded_dims_);
  }
  return Placement::kInGraph;
}

}  // namespace pgdisk
