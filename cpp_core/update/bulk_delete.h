// VACUUM's first step: forgets dead rows, and marks the records that this empties as dead.
#pragma once

#include "layout/index.h"

namespace pgdisk {

CoreVacuumCounts remove_rows(Index& index, const CoreRowVisitor& visitor);

}  // namespace pgdisk
