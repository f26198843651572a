// Gives an index of format 2 a new centre when the rows that arrive are unlike those before.
#pragma once

#include "layout/index.h"

namespace pgdisk {

// To be called before the row's point is stored, without the writers' lock. For most rows it does
// nothing. For a few, it reads a fixed number of the records whose rows lie just before this one.
void consider_new_centre(Index& index, CoreRow row, const float* point);

}  // namespace pgdisk
