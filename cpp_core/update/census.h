// What VACUUM counts as it sweeps the records.
#pragma once

#include "layout/index.h"

namespace pgdisk {

// A node with lists stays alive without rows, since it is the way to them.
inline bool is_spent(Record record) {
  if (record.row_capacity() == 0 || record.id() < kFixedRecords) return false;
  return record.row_count() == 0 && (record.is_list() || record.header().next == kNoId);
}

inline bool kill_if_spent(MutableRecord record) {
  if (!is_spent(record)) return false;
  record.header().kind = record.is_list() ? Kind::kDeadList : Kind::kTombstone;
  return true;
}

struct Census {
  CoreVacuumCounts counts{};
  uint32_t live = 0;
  uint32_t dead = 0;

  // Also advertises the free slots, since the host's hints do not survive a crash.
  void add(RecordStore& store, const Sweep& sweep) {
    size_t unused = 0;
    for (size_t i = 0; i < sweep.size(); ++i) {
      const Record record = sweep[i];
      if (record.kind() == Kind::kFree) store.note_free(sweep.id(i));
      counts.rows += record.row_count();
      live += record.row_capacity() > 0 ? 1 : 0;
      dead += record.is_dead() ? 1 : 0;
      unused += record.kind() == Kind::kFree ? 1 : 0;
    }
    counts.empty_pages += unused == sweep.size() ? 1 : 0;
  }

  void save(Index& index) const {
    Metapage::edit(index.pages(), [&](Metapage& meta) {
      meta.live_records = live;
      meta.dead_records = dead;
    });
  }
};

}  // namespace pgdisk
