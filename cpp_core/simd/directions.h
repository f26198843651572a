// Kernels on directions: vectors scaled to one fixed norm and rounded to 7 bits, a byte a value.
// The norm is small enough that a dot product of two fits 16 bits, so sums may wrap on the way.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgdisk::simd {

// The byte that stands for 0. Byte multiplies want one unsigned operand.
inline constexpr int kDirectionZero = 64;
// Directions are padded with kDirectionZero to a multiple of this.
inline constexpr size_t kDirectionUnit = 64;
inline constexpr size_t kTileColumns = 32;
inline constexpr size_t kTileRows = 4;

void to_direction(const float* vector, float factor, size_t dims, uint8_t* out);

// out[i] = <one, the direction at many + picks[i] * stride>. `out` is writable to a multiple of 4.
void direction_dots(const uint8_t* one, const uint8_t* many, size_t stride, const uint32_t* picks,
                    size_t count, size_t dims, int16_t* out);

// kTileColumns offsets from one origin, transposed: values[four dimensions][offset][4].
struct TileColumns {
  const float* lengths;
  const int32_t* biases;  // undo kDirectionZero in the other operand
  const int8_t* values;
};

struct TileRow {
  const uint8_t* direction;
  float length;
  float* distances;  // receives kTileColumns squared distances
};

// `to_cosine` is 1 / (the directions' norm) squared.
void tile_distances(const TileColumns& block, const TileRow* rows, size_t dims, float to_cosine);

}  // namespace pgdisk::simd
