// Entry points: a sample of the nodes, held as the edges of a chain of hub records.
//
// A search scans them as it scans any edges, and starts from the nearest. They are only hints:
// one may be dead, or its slot reused.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "layout/index.h"

namespace pgdisk {

inline constexpr size_t kMaxHubs = 128;

size_t hub_count(const Shape& shape, uint64_t nodes);
size_t entry_point_count(const Shape& shape, uint64_t nodes);

// Gives a hub the mean of `entries` as its vector, and an edge to each.
void fill_hub(const Codec& codec, std::span<const Record> entries, MutableRecord hub);

// Shows each hub in use, locked.
void for_each_hub(RecordStore& store, FunctionRef<void(Record)> use);

// Samples the live nodes afresh. False, with nothing written, if there are none.
bool refresh_hubs(Index& index);

}  // namespace pgdisk
