#include "quantize/codebook.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "base/random.h"
#include "simd/floats.h"

namespace pgdisk {
namespace {

using simd::kCentroids;

// One standard deviation of a direction's values, in a centroid's units.
constexpr float kCentroidUnit = 36;
constexpr int kTableZero = 128;
constexpr int kTrainingRounds = 8;
constexpr size_t kCalibrationValues = 16384;

size_t position(const Codebook::Shape& shape, size_t chunk, size_t centroid, size_t dim) {
  return ((chunk * shape.pairs() + dim / 2) * kCentroids + centroid) * 2 + dim % 2;
}

size_t centroid_of(const uint8_t* code, size_t chunk) {
  return code[chunk / 2] >> (chunk % 2 * 4) & 15;
}

// The same, in a direction's units.
float direction_unit(size_t dims) {
  return direction_norm(dims) / std::sqrt(static_cast<float>(dims));
}

int8_t to_centroid_value(float value) {
  return static_cast<int8_t>(std::lround(std::clamp(value, -126.0F, 126.0F)));
}

// The words of a binary linear code of rank 4: sign patterns for 4 dimensions, Reed-Muller for 8.
// With fewer dimensions, the spare bits refine the first ones.
float untrained_value(size_t centroid, size_t dim, size_t chunk_dims) {
  constexpr std::array<size_t, simd::kMaxChunkDims> kParityMasks = {1,  2,  4,  8, 7, 11,
                                                                    13, 14, 15, 3, 5, 6};
  const size_t bits = std::max<size_t>(4, chunk_dims);
  float step = chunk_dims < 4 ? 1 : 1.7F / std::sqrt(static_cast<float>(chunk_dims));
  float value = 0;
  for (size_t bit = dim; bit < bits; bit += chunk_dims, step /= 2) {
    value += std::popcount(centroid & kParityMasks[bit]) % 2 == 0 ? step : -step;
  }
  return value * kCentroidUnit;
}

// After the rotation, any edge looks like one of these.
Offsets random_directions(size_t dims) {
  Offsets directions(dims);
  Random random(dims);
  std::vector<float> values(dims);
  for (size_t i = 0; i < divide_up(kCalibrationValues, dims); ++i) {
    for (float& value : values) value = static_cast<float>(std::popcount(random.next()) - 32);
    directions.add(values.data(), simd::dot(values.data(), values.data(), dims));
  }
  return directions;
}

}  // namespace

Codebook::Codebook(const Shape& shape, simd::Aligned<int8_t> centroids, float gain)
    : shape_(shape),
      centroids_(std::move(centroids)),
      gain_(gain),
      table_shift_(std::bit_width(static_cast<unsigned>(direction_norm(shape.dims) * 5 / 2) /
                                  static_cast<unsigned>(std::sqrt(shape.dims)))),
      table_biases_(shape.chunks * kCentroids),
      encode_biases_(shape.chunks * kCentroids) {
  const float half_square_weight = direction_unit(shape.dims) / kCentroidUnit / 2;
  const int rounded_zero = (2 * kTableZero + 1) << table_shift_ >> 1;
  for (size_t entry = 0; entry < table_biases_.size(); ++entry) {
    int sum = 0;
    int square = 0;
    for (size_t dim = 0; dim < 2 * shape.pairs(); ++dim) {
      const int8_t value = centroids_[position(shape, entry / kCentroids, entry % kCentroids, dim)];
      sum += value;
      square += value * value;
    }
    const int unshift = -sum * simd::kDirectionZero;
    const auto half_square = static_cast<int>(static_cast<float>(square) * half_square_weight);
    table_biases_[entry] = static_cast<int16_t>(unshift + rounded_zero);
    encode_biases_[entry] = static_cast<int16_t>(unshift - half_square);
  }
}

Codebook Codebook::untrained(const Shape& shape) {
  simd::Aligned<int8_t> centroids(shape.bytes());
  for (size_t centroid = 0; centroid < kCentroids; ++centroid) {
    for (size_t dim = 0; dim < shape.chunk_dims; ++dim) {
      const int8_t value = to_centroid_value(untrained_value(centroid, dim, shape.chunk_dims));
      for (size_t chunk = 0; chunk < shape.chunks; ++chunk) {
        centroids[position(shape, chunk, centroid, dim)] = value;
      }
    }
  }
  return Codebook(shape, std::move(centroids), 1).calibrated(random_directions(shape.dims));
}

Codebook Codebook::trained(const Shape& shape, const Offsets& sample) {
  Codebook codebook = untrained(shape);
  for (int round = 0; round < kTrainingRounds; ++round) codebook = codebook.improved(sample);
  return std::move(codebook).calibrated(sample);
}

// One round of Lloyd's algorithm. The old centroid counts as a few members, which keeps the
// centroids that the sample hardly uses in place for rows that come later.
Codebook Codebook::improved(const Offsets& sample) const {
  constexpr float kInertia = 4;
  std::vector<int> sums(centroids_.size());
  std::vector<int> members(shape_.chunks * kCentroids);
  std::vector<uint8_t> code(code_bytes());
  for (size_t i = 0; i < sample.size(); ++i) {
    const uint8_t* values = sample[i].direction;
    encode(values, code.data());
    for (size_t chunk = 0; chunk < shape_.chunks; ++chunk) {
      const size_t centroid = centroid_of(code.data(), chunk);
      ++members[chunk * kCentroids + centroid];
      for (size_t dim = 0; dim < shape_.chunk_dims; ++dim) {
        sums[position(shape_, chunk, centroid, dim)] += *values++ - simd::kDirectionZero;
      }
    }
  }
  const float scale = kCentroidUnit / direction_unit(shape_.dims);
  simd::Aligned<int8_t> next(centroids_.size());
  for (size_t entry = 0; entry < members.size(); ++entry) {
    for (size_t dim = 0; dim < shape_.chunk_dims; ++dim) {
      const size_t at = position(shape_, entry / kCentroids, entry % kCentroids, dim);
      const float total =
          scale * static_cast<float>(sums[at]) + kInertia * static_cast<float>(centroids_[at]);
      next[at] = to_centroid_value(total / (static_cast<float>(members[entry]) + kInertia));
    }
  }
  return {shape_, std::move(next), 1};
}

// Sets the gain so that a direction's cosine with its own code is 1 on average.
Codebook Codebook::calibrated(const Offsets& sample) && {
  std::vector<uint8_t> code(code_bytes() + simd::kCodeOverread);
  double total = 0;
  for (size_t i = 0; i < sample.size(); ++i) {
    float cosine = 0;
    encode(sample[i].direction, code.data());
    estimate_cosines(sample[i].direction, code.data(), 0, 1, &cosine);
    total += cosine;
  }
  const auto count = static_cast<double>(sample.size());
  gain_ *= static_cast<float>(count / std::max(total, count));
  return std::move(*this);
}

void Codebook::encode(const uint8_t* direction, uint8_t* code) const {
  simd::encode(view(), encode_biases_.data(), direction, code);
}

void Codebook::estimate_cosines(const uint8_t* direction, const uint8_t* codes, size_t stride,
                                size_t count, float* cosines) const {
  constexpr size_t kGroup = 64;
  alignas(32) uint8_t tables[simd::kMaxChunks * kCentroids];
  simd::make_tables(view(), table_biases_.data(), table_shift_, direction, tables);
  const auto zero = static_cast<float>(kTableZero * shape_.chunks);
  const float gain = gain_;
  for (size_t first = 0; first < count; first += kGroup) {
    const size_t size = std::min(kGroup, count - first);
    uint16_t sums[kGroup];
    simd::scan_codes(tables, shape_.chunks, codes + first * stride, stride, size, sums);
    for (size_t i = 0; i < size; ++i) {
      cosines[first + i] = (static_cast<float>(sums[i]) - zero) * gain;
    }
  }
}

}  // namespace pgdisk
