#include "quantize/row_code.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "simd/levels.h"

namespace pgdisk {
namespace {

// Part of the disk format.
constexpr float kTangentUnit = 1.0F / 200;

// Bounds the relative error of float32 arithmetic, in the rotation, the split and the operators.
constexpr float kFloatError = 2e-6F;
// The same for a cosine, with a query's direction in 16 bits.
constexpr float kWeightError = 5e-5F;

// The distance between levels that rounds a standard normal value best. The rotation makes every
// residual's values nearly normal.
float step_for(int bits) {
  if (bits == 8) return 0.0308F;
  return bits == 4 ? 0.3352F : 0.9957F;
}

// An estimate errs in proportion to the sine of the true angle. This is the greatest cosine c for
// which c - estimate <= doubt * sqrt(1 - c^2).
float highest_cosine(float estimate, float doubt) {
  estimate = std::clamp(estimate + kWeightError, -1.0F, 1.0F);
  const float square = 1 + doubt * doubt;
  return (estimate + doubt * std::sqrt(square - estimate * estimate)) / square + kFloatError;
}

// `scratch` begins with the residual that `fit` left.
void encode_residual(RowCodeShape shape, const Centres& centres, Centres::Fit fit, float rounding,
                     float* scratch, uint8_t* code) {
  const float* const residual = scratch;
  float* const levels = scratch + shape.dims;
  const float along = fit.weight * std::sqrt(centres[fit.number].squared_norm());
  const float length = std::sqrt(fit.squared_residual);
  const float to_unit = length > 0 ? 1 / length : 0;
  const float per_level = std::sqrt(static_cast<float>(shape.dims)) / step_for(shape.bits);
  simd::round_to_levels(residual, to_unit * per_level, shape.dims, shape.bits, levels,
                        code + sizeof(RowCodeHeader));

  const float projection = simd::dot(residual, levels, shape.dims) * to_unit;
  const float gain = projection > 0 ? 1 / projection : 0;
  rounding += kFloatError * (std::abs(along) + length);
  const float squared_tangent = simd::dot(levels, levels, shape.dims) * gain * gain - 1;
  const float tangent = std::hypot(std::sqrt(std::max(squared_tangent, 0.0F)), rounding * to_unit);
  const float units = std::min<float>(UINT8_MAX, std::ceil(tangent / kTangentUnit));
  store_unaligned(RowCodeHeader{along, length, gain, to_bfloat(rounding),
                                static_cast<uint8_t>(units), fit.number},
                  code);
}

}  // namespace

void encode_row(RowCodeShape shape, const Centres& centres, const float* point, float rounding,
                float* scratch, uint8_t* code) {
  encode_residual(shape, centres, centres.fit(point, scratch), rounding, scratch, code);
}

bool is_row_code_of(RowCodeShape shape, const Centres& centres, const float* point, float* scratch,
                    const uint8_t* code) {
  const auto stored = load_unaligned<RowCodeHeader>(code);
  const Centres::Fit fit{centres[stored.centre].split(point, scratch), stored.centre};
  std::vector<uint8_t> own(shape.bytes());
  encode_residual(shape, centres, fit, 0, scratch, own.data());
  const auto header = load_unaligned<RowCodeHeader>(own.data());
  const float noise = 4 * from_bfloat(header.rounding);
  if (!(std::abs(header.along - stored.along) <= noise &&
        std::abs(header.length - stored.length) <= noise && std::isfinite(stored.gain))) {
    return false;
  }

  // Noise moves a value to the next level only if it lay on the border.
  const float per_level = std::sqrt(static_cast<float>(shape.dims)) / step_for(shape.bits);
  const float tolerance = 0.01F + noise / header.length * per_level;
  const int top = (1 << shape.bits) - 1;
  const float factor = per_level / header.length;
  for (size_t dim = 0, shift = 0; dim < shape.dims && header.length > noise; shift += shape.bits) {
    for (size_t word = 0; word < shape.words(); ++word, ++dim) {
      const int level = load_unaligned<uint16_t>(code + sizeof stored + 2 * word) >> shift & top;
      const float value = scratch[dim] * factor + static_cast<float>(top) / 2;
      const float nearest = std::clamp(value, 0.0F, static_cast<float>(top));
      if (std::abs(nearest - static_cast<float>(level)) > 0.5F + tolerance) return false;
    }
  }
  return true;
}

void CodeRanker::aim(RowCodeShape shape, const Space& space, Metric metric, const float* point,
                     float deviations, const DenoisedQuery* denoised) {
  // Each code then takes two products, which must save many closer looks.
  const auto square = [&](const float* vector) { return simd::dot(vector, vector, shape.dims); };
  const bool pays = denoised != nullptr && 4 * square(denoised->point.data()) < square(point);
  denoised_ = pays ? denoised : nullptr;
  if (pays) {
    if (!whole_) whole_ = std::make_unique<CodeRanker>();
    whole_->aim(shape, space, metric, point, -DenoisedQuery::kDeviationsToOverrule);
    point = denoised->point.data();
    rest_spread_ = deviations * denoised->rest_deviation;
  }

  shape_ = shape;
  point_ = point;
  by_inner_product_ = metric.scores_by_inner_product();
  norm_ = std::sqrt(simd::dot(point, point, shape.dims));
  spread_ = deviations / std::sqrt(static_cast<float>(shape.dims - 1));
  relative_slack_ =
      kFloatError + deviations * space.projection_error() * (by_inner_product_ ? 2 : 1);
  absolute_slack_ = metric.rounds_near_one() ? kFloatError : 0;
  for (View& view : views_) view.is_ready = false;
}

void CodeRanker::prepare(View& view, const Centre& centre) {
  using simd::kLevelWordUnit;
  residual_.resize(shape_.dims);
  const Centre::Split split = centre.split(point_, residual_.data());
  view.along = split.weight * std::sqrt(centre.squared_norm());
  view.length = std::sqrt(split.squared_residual);

  float largest = 1e-30F;
  for (const float value : residual_) largest = std::max(largest, std::abs(value));
  const float to_weight = INT16_MAX / largest;
  view.unit = view.length > 0 ? 1 / (to_weight * view.length) : 0;

  const size_t words = shape_.words();
  const size_t planes = 16 / shape_.bits;
  view.weights.assign(round_up(words, kLevelWordUnit) * planes, 0);
  int32_t sum = 0;
  for (size_t plane = 0; plane < planes; ++plane) {
    for (size_t word = 0; word < words; ++word) {
      const float value = residual_[plane * words + word] * to_weight;
      const auto weight = static_cast<int16_t>(value + std::copysign(0.49F, value));
      const size_t in_unit = word % kLevelWordUnit;
      view.weights[(word - in_unit) * planes + plane * kLevelWordUnit + in_unit] = weight;
      sum += weight;
    }
  }
  view.zero = sum * ((1 << shape_.bits) - 1);
  view.is_ready = true;
}

const CodeRanker::View& CodeRanker::view_for(const Centres& centres, const uint8_t* code) {
  const uint8_t centre = code[offsetof(RowCodeHeader, centre)];
  if (centre >= views_.size()) views_.resize(centre + 1);
  if (!views_[centre].is_ready) prepare(views_[centre], centres[centre]);
  return views_[centre];
}

int32_t CodeRanker::product(const View& view, const uint8_t* code) const {
  return simd::dot_levels(view.weights.data(), code + sizeof(RowCodeHeader), shape_.words(),
                          shape_.bits);
}

int32_t CodeRanker::multiply(const Centres& centres, const uint8_t* code) {
  if (denoised_ != nullptr) whole_->view_for(centres, code);
  return product(view_for(centres, code), code);
}

float CodeRanker::rank(const uint8_t* code, int32_t product) const {
  const float rank = rank_for_point(code, product);
  if (denoised_ == nullptr) return rank;
  const auto row = load_unaligned<RowCodeHeader>(code);
  const float squared_norm = 1 / (row.along * row.along + row.length * row.length);
  const float doubt = rest_spread_ * std::sqrt(squared_norm + denoised_->mean_squared_norm);
  return std::min(rank + denoised_->rest_score - doubt,
                  whole_->rank_for_point(code, whole_->product(whole_->views_[row.centre], code)));
}

float CodeRanker::rank_for_point(const uint8_t* code, int32_t product) const {
  const auto row = load_unaligned<RowCodeHeader>(code);
  const View& query = views_[row.centre];
  const float estimate = static_cast<float>(2 * product - query.zero) * (query.unit / 2) * row.gain;
  const float cosine =
      highest_cosine(estimate, static_cast<float>(row.tangent) * (kTangentUnit * spread_));
  const float rounding = from_bfloat(row.rounding);

  if (by_inner_product_) {
    // The point is z = x / |x|^2, so <q, x> = <q, z> / |z|^2. Its rounding counts in both.
    const float squared_norm = row.along * row.along + row.length * row.length;
    const float slack = norm_ * (rounding * spread_ + std::sqrt(squared_norm) * relative_slack_);
    return -(query.along * row.along + query.length * row.length * cosine + slack) / squared_norm;
  }
  const float along = std::max(std::abs(query.along - row.along) - kFloatError * norm_, 0.0F);
  const float across = query.length - row.length;
  const float square =
      along * along + across * across + 2 * query.length * row.length * (1 - cosine);
  return square * (1 - relative_slack_) - 2 * rounding * rounding - absolute_slack_;
}

}  // namespace pgdisk
