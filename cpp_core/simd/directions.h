// Kernels on directions: vectors scaled to one fixed norm and rounded to 7 bits, a byte a value.
// The norm is small enough that a dot product of two fits 16 bits, so sums may wrap on the way.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgdisk::simd {

// The byte that stands for 0. Byte multiplies want one unsigned operand.
inline constexpr int kDirectionZero = 64;
// Directions are padded with kDirectionZero to a multiple of this.
inline constexpr size_t kDirectionUnit = 32;
inline constexpr size_t kPanelWidth = 32;
inline constexpr size_t kPanelRows = 4;
inline constexpr size_t kCentroids = 16;
inline constexpr size_t kMaxChunkDims = 12;
inline constexpr size_t kMaxChunks = 256;
// scan_codes may load this much past the end of a code.
inline constexpr size_t kCodeOverread = 16;

void to_direction(const float* vector, float factor, size_t dims, uint8_t* out);

// out[i] = <one, the direction at many + picks[i] * stride>. `out` is writable to a multiple of 4.
void direction_dots(const uint8_t* one, const uint8_t* many, size_t stride, const uint32_t* picks,
                    size_t count, size_t dims, int16_t* out);

// kPanelWidth offsets from one origin, transposed: values[pair of dimensions][offset][2].
struct PanelBlock {
  const float* lengths;
  const int16_t* biases;  // undo kDirectionZero in the other operand
  const int8_t* values;
};

struct PanelRow {
  const uint8_t* direction;
  float length;
  float* distances;  // receives kPanelWidth squared distances
};

// `to_cosine` is 1 / (the directions' norm) squared.
void panel_distances(const PanelBlock& block, const PanelRow* rows, size_t dims, float to_cosine);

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
