#include "graph/scorer.h"

#include <algorithm>
#include <cmath>

namespace pgdisk {
namespace {

// Relative errors of float32 arithmetic: in our rotation, and in the operators' own sums.
constexpr float kRotationError = 3e-7F;
constexpr float kSumError = 3e-7F;

}  // namespace

Scorer::Scorer(const Shape& shape)
    : per_dimension_(1 / std::sqrt(static_cast<float>(shape.dims))),
      difference_(shape.dims),
      offset_(shape.dims),
      cosine_error_(shape.codebook().cosine_error()),
      targets_(shape.max_degree),
      scores_(shape.max_degree),
      errors_(scores_.size()) {}

void Scorer::aim_at_point(const Codec& codec, const float* point) {
  codec_ = &codec;
  point_ = point;
  by_inner_product_ = false;
  point_norm_ = std::sqrt(simd::dot(point, point, codec.dims()));
}

void Scorer::aim_at_query(const Codec& codec, const float* point) {
  aim_at_point(codec, point);
  by_inner_product_ = codec.shape().metric.scores_by_inner_product();
}

// After the rotation, a rounding error points in a random direction. So it adds its own square to
// a squared distance, and noise that falls with the square root of the dimensions.
Score Scorer::score(Record record) {
  offset_.clear();
  if (by_inner_product_) return score_inner_product(record);
  squared_difference_ = codec_->subtract(point_, record, difference_.data());
  const float error = record.header().error;
  const float blur = kRotationError * point_norm_;
  value_ = squared_difference_ - error * error;
  float deviation = 2 * std::sqrt(squared_difference_) * (error + blur) * per_dimension_ +
                    blur * blur +
                    squared_difference_ * (kSumError + codec_->space().projection_error());
  if (codec_->shape().metric.rounds_near_one()) deviation += kSumError;
  // Among points closer than their rounding, edges measure the rounding and nothing else.
  rounding_ = deviation + error * error;
  return {value_, deviation};
}

// A record holds z = x / |x|^2, so <q, x> = <q, z> / |z|^2.
Score Scorer::score_inner_product(Record record) {
  const size_t dims = codec_->dims();
  const float squared_norm = std::max(record.header().squared_norm, 1e-35F);
  codec_->decode(record, difference_.data());
  projection_ = simd::dot(point_, difference_.data(), dims) / squared_norm;
  squared_difference_ =
      simd::subtract(point_, projection_, difference_.data(), dims, difference_.data());
  value_ = -projection_;
  const float norm = std::sqrt(squared_norm);
  const float relative = record.header().error / norm * per_dimension_ + kSumError +
                         2 * codec_->space().projection_error();
  const float deviation = point_norm_ / norm * relative;
  rounding_ = 2 * deviation;
  return {value_, deviation};
}

float Scorer::distance(Record record) const {
  if (!by_inner_product_) return std::sqrt(std::max(value_, 0.0F));
  return std::sqrt(squared_difference_) / point_norm_ * std::sqrt(record.header().squared_norm);
}

Offset Scorer::offset() {
  return offset_.size() > 0 ? offset_.back() : offset_.add(difference_.data(), squared_difference_);
}

EdgeEstimates Scorer::estimate_edges(Record record, float rounding_margin) {
  const float discount = rounding_margin * rounding_;
  const size_t degree = record.degree();
  if (degree == 0) return {};
  const Offset toward = offset();
  Id* const targets = targets_.data();
  float* const scores = scores_.data();
  float* const errors = errors_.data();
  const size_t stride = record.shape().edge_bytes();
  const uint8_t* edge = record.edge(0);
  for (size_t i = 0; i < degree; ++i, edge += stride) {
    targets[i] = Record::target_of(edge);
    errors[i] = Record::length_of(edge);
  }
  codec_->estimate_cosines(record, toward.direction, scores);

  // Each length turns into an error, and each cosine into a score.
  const float cosine_error = cosine_error_;
  if (by_inner_product_) {
    // With the query split into s * c + y, and the target o = c + r: <q, o> = s <c, o> + <y, r>.
    const float own = record.header().squared_norm;
    const bool is_origin = own == 0;
    for (size_t i = 0; i < degree; ++i) {
      const float length = errors[i];
      const float target = is_origin ? length * length : own * record.norm_ratio(i);
      const float along = projection_ * (own + target - length * length) / 2;
      const float across = toward.length * length / target;
      scores[i] = -along / target - across * scores[i] - discount;
      errors[i] = across * cosine_error;
    }
  } else {
    const float base = value_ - discount;
    const float twice = 2 * toward.length;
    for (size_t i = 0; i < degree; ++i) {
      const float length = errors[i];
      scores[i] = base + length * (length - twice * scores[i]);
      errors[i] = length * twice * cosine_error;
    }
  }
  return {{targets, degree}, {scores, degree}, {errors, degree}};
}

}  // namespace pgdisk
