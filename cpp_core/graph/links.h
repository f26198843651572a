// The links that must never break: the ring of nodes and the chains of lists.
#pragma once

#include "layout/record_store.h"

namespace pgdisk {

// Follows `link` from `first` past dead records, and returns the first other one. Returns kNoId
// at the end of a chain, or if the whole ring is dead.
//
// A dead record's links never change, and it is freed only once no live record leads to it and no
// insert that might have read such a link is running.
inline Id skip_dead(RecordStore& store, Id from, Id first, Id RecordHeader::* link) {
  constexpr uint64_t kStepsBetweenChecks = 1024;
  uint64_t steps = 0;
  for (Id id = first; id != kNoId;) {
    store.check_reference(id, from);
    if (++steps % kStepsBetweenChecks == 0) {
      store.pages().yield();
      if (steps > store.id_limit()) return kNoId;
    }
    const LockedRecord record = store.read(id);
    if (record->kind() == Kind::kFree) store.fail(from, "leads to a free slot");
    if (!record->is_dead()) return id;
    from = std::exchange(id, record->header().*link);
  }
  return kNoId;
}

}  // namespace pgdisk
