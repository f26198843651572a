// FreshDiskANN's deletes: tombstones first, and consolidation once there are enough of them.
#pragma once

#include <cstddef>
#include <optional>

#include "api/core.h"
#include "layout/index.h"

namespace pgdisk {

CoreVacuumCounts remove_rows(Index& index, const CoreRowVisitor& visitor);

// Nothing if there are too few dead records to be worth rewriting their neighbours.
std::optional<CoreVacuumCounts> consolidate(Index& index, size_t memory_bytes);

}  // namespace pgdisk
