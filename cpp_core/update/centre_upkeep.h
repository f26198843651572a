// Gives an index of format 2 a new centre when the rows that arrive are unlike those before.
#pragma once

#include "layout/index.h"

namespace pgdisk {

// To be called after an insert, without the writers' lock. For a few rows, and for any that was
// rounded coarsely, it reads a fixed number of the records whose rows lie just before this one.
void consider_new_centre(Index& index, CoreRow row, const float* point, bool is_coarse);

}  // namespace pgdisk
