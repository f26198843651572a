// 4-bit product quantisation of edge directions, and the fast scan that reads the codes.
#pragma once

#include <cstdint>
#include <span>

#include "quantize/offsets.h"
#include "simd/aligned.h"
#include "simd/codes.h"

namespace pgdisk {

class Codebook {
 public:
  struct Shape {
    size_t dims;
    size_t chunks;  // even; they cover the first chunks * chunk_dims dimensions
    size_t chunk_dims;

    // The standard error of an estimated cosine, to within a third for any length of chunk.
    float cosine_error() const { return 0.75F / std::sqrt(4 * static_cast<float>(chunks)); }
    size_t pairs() const { return divide_up(chunk_dims, 2); }
    size_t bytes() const { return chunks * pairs() * simd::kCentroids * 2; }
  };

  // Needs no data, so it serves an empty table and cannot go stale.
  static Codebook untrained(const Shape& shape);
  // k-means in each chunk, on a sample of edges.
  static Codebook trained(const Shape& shape, const Offsets& sample);

  Codebook(const Shape& shape, simd::Aligned<int8_t> centroids, float gain);

  std::span<const int8_t> centroids() const { return centroids_; }
  float gain() const { return gain_; }
  size_t code_bytes() const { return shape_.chunks / 2; }

  void encode(const uint8_t* direction, uint8_t* code) const;

  // Unbiased estimates of the cosines between `direction` and the codes at codes + i * stride.
  void estimate_cosines(const uint8_t* direction, const uint8_t* codes, size_t stride, size_t count,
                        float* cosines) const;

 private:
  simd::Centroids view() const { return {centroids_.data(), shape_.chunks, shape_.chunk_dims}; }
  Codebook calibrated(const Offsets& sample) &&;
  Codebook improved(const Offsets& sample) const;

  Shape shape_;
  simd::Aligned<int8_t> centroids_;
  float gain_;  // turns a sum of table entries into a cosine
  int table_shift_;
  simd::Aligned<int16_t> table_biases_;
  simd::Aligned<int16_t> encode_biases_;
};

}  // namespace pgdisk
