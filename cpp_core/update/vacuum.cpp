#include "update/vacuum.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "graph/hubs.h"
#include "graph/longest.h"
#include "update/dead_set.h"
#include "update/repair.h"

namespace pgdisk {
namespace {

// One dead node has about max_degree neighbours to repair, each on another page. So consolidating
// a few costs nearly as much as consolidating many, while a few slow searches by as little.
constexpr uint64_t kLiveRecordsPerDead = 50;

// A node with lists stays alive without rows, since it is the way to them.
bool is_spent(Record record) {
  if (record.row_capacity() == 0 || record.id() < kFixedRecords) return false;
  return record.row_count() == 0 && (record.is_list() || record.header().next == kNoId);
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

// The sweep's rows that the visitor calls dead, ascending.
std::vector<CoreRow> find_dead_rows(Index& index, const Sweep& sweep,
                                    const CoreRowVisitor& visitor) {
  std::vector<CoreRow> rows;
  for (size_t i = 0; i < sweep.size(); ++i) {
    sweep[i].for_each_row([&](CoreRow row) { rows.push_back(row); });
  }
  const auto verdicts = std::make_unique<bool[]>(rows.size());
  call_host(index.pages().guard(), [&] {
    visitor.visit(visitor.context, rows.data(), static_cast<int>(rows.size()), verdicts.get());
  });
  size_t at = 0;
  std::erase_if(rows, [&](CoreRow) { return !verdicts[at++]; });
  std::ranges::sort(rows);
  return rows;
}

// Waits for every insert that is running now.
void drain_inserts(Index& index) { const WriterLock lock(index.pages(), CORE_WRITERS_EXCLUSIVE); }

void free_dead_records(RecordStore& store, const DeadSet& dead, Id limit) {
  std::vector<Id> ids;
  for (Id id = 0; id < limit; ++id) {
    if (dead.may_contain(id)) ids.push_back(id);
    if (ids.size() < CORE_MAX_BEAM_WIDTH && id + 1 < limit) continue;
    store.pages().yield();
    store.prefetch(ids);
    std::vector<Id> freed;
    store.edit(ids, [&](MutableRecord record) {
      if (!record.is_dead()) return false;
      freed.push_back(record.id());
      record.release();
      return true;
    });
    for (const Id free : freed) store.note_free(free);
    ids.clear();
  }
}

}  // namespace

CoreVacuumCounts remove_rows(Index& index, const CoreRowVisitor& visitor) {
  RecordStore& store = index.store();
  Census census;
  for (Sweep sweep(store); sweep.next();) {
    census.add(store, sweep);
    const std::vector<CoreRow> dead_rows = find_dead_rows(index, sweep, visitor);
    const auto is_dead = [&](CoreRow row) { return std::ranges::binary_search(dead_rows, row); };

    std::vector<Id> affected;
    for (size_t i = 0; i < sweep.size(); ++i) {
      bool is_affected = is_spent(sweep[i]);
      sweep[i].for_each_row([&](CoreRow row) { is_affected = is_affected || is_dead(row); });
      if (is_affected) affected.push_back(sweep.id(i));
    }
    store.edit(affected, [&](MutableRecord record) {
      for (size_t position = 0; position < record.row_capacity(); ++position) {
        if (!is_dead(record.row(position))) continue;
        record.set_row(position, 0);
        --census.counts.rows;
        ++census.counts.rows_removed;
      }
      if (is_spent(record)) {
        record.header().kind = record.is_list() ? Kind::kDeadList : Kind::kTombstone;
        --census.live;
        ++census.dead;
      }
      return true;
    });
  }
  if (census.dead != index.meta().dead_records) census.save(index);
  return census.counts;
}

bool needs_consolidation(const Metapage& meta) {
  return meta.dead_records * kLiveRecordsPerDead > meta.live_records;
}

CoreVacuumCounts consolidate(Index& index, size_t memory_bytes) {
  RecordStore& store = index.store();

  // Only VACUUM kills records. Later inserts see these as dead, and so make no link to them.
  drain_inserts(index);
  const Id limit = store.id_limit();
  DeadSet dead(store, limit, memory_bytes / 2);
  LongestVectors longest(index.shape());
  Sweep(store).for_each([&](Record record) {
    if (record.is_dead()) dead.add(record.id());
    if (record.is_live_node() && index.shape().metric.favors_long_vectors())
      longest.consider(record);
  });
  store.edit(kLongestHub, [&](MutableRecord hub) {
    for (size_t i = hub.degree(); i-- > 0;) {
      if (dead.may_contain(hub.target(i))) hub.remove_edge(i);
    }
    longest.offer_to(index.codec(), hub);
    return index.shape().metric.favors_long_vectors();
  });

  Repair repair(index, dead);
  Census census;
  for (Sweep sweep(store); sweep.next();) {
    repair.mend(sweep);
    census.add(store, sweep);
  }
  refresh_hubs(index);

  // An insert may still be following the ring through dead records.
  drain_inserts(index);
  free_dead_records(store, dead, limit);
  census.dead = 0;
  census.save(index);
  return census.counts;
}

}  // namespace pgdisk
