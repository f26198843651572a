// Products of a matrix and a vector.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgdisk::simd {

// out[i] = <row i, vector>. The rows lie end to end, and `dims` is a multiple of kDimensionUnit.
void multiply(const float* rows, size_t count, const float* vector, size_t dims, float* out);
void multiply(const int16_t* rows, size_t count, const float* vector, size_t dims, float* out);

}  // namespace pgdisk::simd
