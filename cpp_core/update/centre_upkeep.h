// Gives an index of format 2 a new centre when the rows that arrive are unlike those before.
#pragma once

#include "layout/index.h"

namespace pgdisk {

// All of these are called without the writers' lock.

// Makes `point` the first centre, unless the index has one. This serves format 1 too.
void ensure_centre(Index& index, const float* point);

// For a batch of `rows` rows that is about to be stored. `sample` holds distinct points of it.
void adapt_centres(Index& index, std::span<const float> sample, uint64_t rows);

// To be called after an insert. For a few rows, and for any that was
// rounded coarsely, it reads a fixed number of the records whose rows lie just before this one.
void consider_new_centre(Index& index, CoreRow row, const float* point, bool is_coarse);

}  // namespace pgdisk
