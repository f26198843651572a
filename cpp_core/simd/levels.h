// Kernels on vectors rounded to 1, 2, 4 or 8 bits a value.
//
// The levels are packed into dims * bits / 16 words of 16 bits, in 16 / bits planes: plane p of
// word w, counted from the low end, holds value p * words + w.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgdisk::simd {

// dot_levels loads this many words at a time, and so may load past the last one.
inline constexpr size_t kLevelWordUnit = 16;

// Rounds values[i] * factor to the nearest of 2^bits levels that lie 1 apart, evenly about zero.
// `rounded` gets the results. `dims` is a multiple of kDimensionUnit.
void round_to_levels(const float* values, float factor, size_t dims, int bits, float* rounded,
                     uint8_t* packed);

// The sum of weight * level, with levels counted from 0. `weights` is [unit][plane][word of the
// unit], and zero past the last word.
int32_t dot_levels(const int16_t* weights, const uint8_t* packed, size_t words, int bits);

}  // namespace pgdisk::simd
