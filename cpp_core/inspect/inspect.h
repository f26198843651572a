// Whole-index operations that change nothing.
#pragma once

#include <cstdint>

#include "layout/index.h"
#include "types/core_types.h"

namespace pgdisk {

CoreStats collect_stats(Index& index);
void verify(Index& index, const CoreRowVisitor& visitor, bool quiescent);
uint32_t prewarm(Index& index, uint32_t max_pages);

}  // namespace pgdisk
