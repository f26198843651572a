// Kernels on float vectors. `dims` is a multiple of kDimensionUnit unless a comment says otherwise.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgdisk::simd {

inline constexpr size_t kDimensionUnit = 16;

// Stands for centre_weight * centre + scale * values.
struct StoredVector {
  const void* values;  // int8, int16 or float, by `bits`
  int bits;
  float scale;
  float centre_weight;
};

// Converts any number of unaligned IEEE binary16 values.
void widen_halves(const void* halves, size_t count, float* out);

// Multiplies by `factors`, then runs `stages` butterflies of a Walsh-Hadamard transform.
void mix(float* vector, const float* factors, size_t dims, int stages, float* scratch);

float dot(const float* a, const float* b, size_t dims);

// out = a - weight * b. Returns its squared norm.
float subtract(const float* a, float weight, const float* b, size_t dims, float* out);

// out = point - stored. Returns its squared norm.
float subtract_stored(const float* point, const StoredVector& stored, const float* centre,
                      size_t dims, float* out);

void decode(const StoredVector& stored, const float* centre, size_t dims, float* out);

// Rounds to `bits` bits a value, and returns the scale.
float quantize(const float* vector, size_t dims, int bits, void* out);

// Writes the positions of about `wanted` smallest values, at most `limit` of them, and returns
// their number. Values are not negative. Both arrays have kDimensionUnit spare entries.
size_t select_smallest(float* values, size_t count, size_t wanted, size_t limit, uint32_t* out);

// order[i] = the position of the value that is i-th smallest. Quadratic, but without a branch,
// which suits the hundred or so values of a prune. The values are as for select_smallest.
void sort_positions(float* values, size_t count, uint32_t* order);

// Candidates for edges, as parallel arrays that have kDimensionUnit spare entries.
struct Candidates {
  uint32_t* numbers;
  float* lengths;
  float* occlusions;
};

// Raises each candidate's occlusion to that by an edge of length `near`, given their cosines as
// dots * to_cosine, and moves those that stay within `limit` to `out`, which may be `in` or lie
// before it. Returns their number.
size_t occlude(Candidates in, size_t count, float near, const int16_t* dots, float to_cosine,
               float limit, Candidates out);

}  // namespace pgdisk::simd
