#include "graph/scorer.h"

#include <algorithm>
#include <cmath>

#include "layout/stored_filter.h"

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
  by_inner_product_ = is_denoised_ = false;
  point_norm_ = std::sqrt(simd::dot(point, point, codec.dims()));
}

void Scorer::aim_at_query(Index& index, const float* point) {
  aim_at_point(index.codec(), point);
  by_inner_product_ = index.shape().metric.scores_by_inner_product();
  is_denoised_ = by_inner_product_ && denoise(index, point, denoised_);
  if (!is_denoised_) return;
  if (!denoised_scorer_) denoised_scorer_ = std::make_unique<Scorer>(index.shape());
  denoised_scorer_->aim_at_point(index.codec(), denoised_.point.data());
  denoised_scorer_->by_inner_product_ = true;
}

// A score that all rows share changes no rank.
float Scorer::searchable_limit() const {
  const float limit = codec_->shape().metric.searchable_limit();
  return is_denoised_ ? limit + std::max(denoised_.rest_score, 0.0F) : limit;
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
    if (is_denoised_) improve_estimates(record, rounding_margin);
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

// Estimates the denoised query's scores, and takes the rest's to be the record's own.
void Scorer::improve_estimates(Record record, float rounding_margin) {
  Scorer& part = *denoised_scorer_;
  const float part_score = part.score(record).value;
  const float deviation = denoised_.rest_deviation;
  // Near a row that is like the query, the record itself accounts for the rest.
  const float rest_error = deviation / cosine_error_;
  if (part.squared_difference_ + rest_error * rest_error >= squared_difference_) return;

  const EdgeEstimates edges = part.estimate_edges(record, rounding_margin);
  // A hub's vector is no row's.
  const bool is_hub = record.kind() == Kind::kHub;
  const float rest = is_hub ? denoised_.rest_score : value_ - part_score;
  const float own = record.header().squared_norm;
  for (size_t i = 0; i < edges.targets.size(); ++i) {
    // Between the vectors, whose points are inverted.
    const float length = own == 0 ? 1 / record.length(i)
                                  : record.length(i) / (own * std::sqrt(record.norm_ratio(i)));
    const float overruling = scores_[i] + DenoisedQuery::kDeviationsToOverrule * errors_[i];
    scores_[i] = std::min(edges.scores[i] + rest, overruling);
    const float unknown = deviation * length;
    errors_[i] =
        std::sqrt(edges.errors[i] * edges.errors[i] + unknown * unknown + rounding_ * rounding_);
  }
}

}  // namespace pgdisk
