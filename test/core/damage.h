// Runs every operation on an index that may be damaged.
#pragma once

#include "memory_host.h"

namespace pgdisk::test {

// A small index with every kind of record.
MemoryHost index_to_damage(bool update_combining);

// Each operation must succeed or fail cleanly, within a bound. Returns how many reported damage.
// Throws if one hangs or fails in another way.
int exercise(MemoryHost& host);

}  // namespace pgdisk::test
