// FreshDiskANN's deletes: tombstones first, and consolidation once there are enough of them.
#pragma once

#include <cstddef>
#include <optional>

#include "layout/index.h"
#include "types/core_types.h"

namespace pgdisk {

// False if there are too few dead records to be worth rewriting their neighbours.
bool needs_consolidation(const Metapage& meta);
// Nothing if that is no longer so once running writers have ended.
std::optional<CoreVacuumCounts> consolidate(Index& index, size_t memory_bytes);

// Links as many rows as the backlog holds now.
void link_whole_backlog(Index& index);

}  // namespace pgdisk
