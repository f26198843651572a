// What VACUUM counts as it sweeps the records.
#pragma once

#include <vector>

#include "layout/index.h"

namespace pgdisk {

// Whether the record has no more use. A node with lists has, since it is the way to them.
bool is_spent(Record record);
bool kill_if_spent(MutableRecord record);

// Tells inserts of the free slots in vacant regions, since the host's hints do not survive a crash.
// Returns the number of their pages.
uint64_t advertise_vacant_regions(RecordStore& store);

class Census {
 public:
  CoreVacuumCounts counts{};
  uint32_t live = 0;
  uint32_t dead = 0;

  // Also advertises the free slots.
  void add(RecordStore& store, const Sweep& sweep);
  // Records the counts. With a row table it must follow the freeing of the dead records: it also
  // does what that table gives bulk deletion no way to.
  void save(Index& index);

 private:
  void kill_spent_nodes(RecordStore& store);
  void mark_vacant_regions(Index& index);

  std::vector<Id> spent_;
  uint16_t region_bits_ = 0;
  std::vector<bool> is_region_used_;
};

}  // namespace pgdisk
