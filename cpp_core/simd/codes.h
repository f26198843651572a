// Kernels on the 4-bit product codes of directions (see directions.h).
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgdisk::simd {

inline constexpr size_t kCentroids = 16;
inline constexpr size_t kMaxChunkDims = 12;
inline constexpr size_t kMaxChunks = 256;
// scan_codes may load this much past the end of a code.
inline constexpr size_t kCodeOverread = 16;

// A product quantiser with kCentroids centroids in each of an even number of chunks.
struct Centroids {
  const int8_t* values;  // [chunk][pair of dimensions][centroid][2]
  size_t chunks;
  size_t chunk_dims;
};

// For each chunk, the centroid with the greatest bias + <centroid, direction>. Two make a byte.
void encode(const Centroids& centroids, const int16_t* biases, const uint8_t* direction,
            uint8_t* code);

// tables[chunk][centroid] = (bias + <centroid, direction>) >> shift, saturated.
void make_tables(const Centroids& centroids, const int16_t* biases, int shift,
                 const uint8_t* direction, uint8_t* tables);

// Fast scan: sums[i] = the sum of the table entries that the code at codes + i * stride picks.
// `sums` is writable to a multiple of 32.
void scan_codes(const uint8_t* tables, size_t chunks, const uint8_t* codes, size_t stride,
                size_t count, uint16_t* sums);

}  // namespace pgdisk::simd
