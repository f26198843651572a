// FreshDiskANN's deletes: tombstones first, and consolidation once there are enough of them.
#pragma once

#include <cstddef>

#include "layout/index.h"
#include "types/core_types.h"

namespace pgdisk {

// False if there are too few dead records to be worth rewriting their neighbours.
bool needs_consolidation(const Metapage& meta);
CoreVacuumCounts consolidate(Index& index, size_t memory_bytes);

}  // namespace pgdisk
