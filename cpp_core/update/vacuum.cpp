#include "update/vacuum.h"

#include <algorithm>
#include <vector>

#include "graph/hubs.h"
#include "graph/longest.h"
#include "update/backlog_writer.h"
#include "update/census.h"
#include "update/dead_set.h"
#include "update/key_upkeep.h"
#include "update/linker.h"
#include "update/repair.h"
#include "update/weak_nodes.h"

namespace pgdisk {
namespace {

// One dead node has about max_degree neighbours to repair, each on another page. So consolidating
// a few costs nearly as much as consolidating many, while a few slow searches by as little.
constexpr uint64_t kLiveRecordsPerDead = 50;

// However little memory there is, weak nodes are sought among so many ids at a time.
constexpr size_t kLeastIdsPerSweep = size_t{1} << 18;
constexpr size_t kBeamWidth = 8;

// Waits for every merge and insert that is running now. Inserts do not queue behind the wait for a
// merge. Returns the number of the last merge that has ended.
uint32_t drain_writers(Index& index) {
  uint32_t last_merge = 0;
  {
    const MergeLock lock(index.pages(), true);
    last_merge = Metapage::read(index.pages()).merges;
  }
  const WriterLock lock(index.pages(), CORE_WRITERS_EXCLUSIVE);
  return last_merge;
}

// Shows each record. Those that an interrupted merge has left reserved are killed first.
void survey_records(Index& index, uint32_t last_merge, FunctionRef<void(Record)> use) {
  std::vector<Id> abandoned;
  for (Sweep sweep(index.store()); sweep.next(); abandoned.clear()) {
    for (size_t i = 0; i < sweep.size(); ++i) {
      const Record record = sweep[i];
      if (record.kind() == Kind::kReserved &&
          static_cast<int32_t>(last_merge - record.merge_number()) >= 0) {
        abandoned.push_back(record.id());
      } else if (record.kind() != Kind::kFree) {
        use(record);
      }
    }
    index.store().edit(abandoned, [&](MutableRecord record) {
      record.header().kind = Kind::kDeadList;
      use(record);
      return true;
    });
  }
}

// These two find the dead records, and choose entry points afresh. They return the keys whose nodes
// may have lost edges.
KeySet survey_graph(Index& index, uint32_t last_merge, DeadSet& dead) {
  RecordStore& store = index.store();
  LongestVectors longest(index.shape());
  EntryPointSample entry_points(index.shape());
  survey_records(index, last_merge, [&](Record record) {
    if (record.is_dead()) dead.add(record.id());
    if (!record.is_live_node()) return;
    entry_points.consider(record.id());
    if (index.shape().metric.favors_long_vectors()) longest.consider(record);
  });
  if (entry_points.empty()) {
    // An insert may have started a new ring since.
    const WriterLock lock(index.pages(), CORE_WRITERS_EXCLUSIVE);
    drop_dead_entry_points(store);
  } else {
    entry_points.write_hubs(index, kRootHub);
  }
  store.edit(kLongestHub, [&](MutableRecord hub) {
    for (size_t i = hub.degree(); i-- > 0;) {
      if (dead.may_contain(hub.target(i))) hub.remove_edge(i);
    }
    longest.offer_to(index.codec(), hub);
    return index.shape().metric.favors_long_vectors();
  });
  KeySet keys;
  keys.add(0);
  return keys;
}

KeySet survey_keys(Index& index, uint32_t last_merge, DeadSet& dead) {
  KeySet keys;
  survey_records(index, last_merge, [&](Record record) {
    if (!record.is_dead()) return;
    dead.add(record.id());
    keys.add(record.key());
  });
  index.for_each_root([&](const GraphRoot& root) {
    if (keys.may_contain(root.key())) refresh_key(index, root.key(), &dead);
  });
  return keys;
}

// `weak` has counted the first range of ids. Each further one takes a sweep.
void relink_weak_nodes(Index& index, WeakNodes weak, const KeySet& keys, Id limit) {
  Linker linker(index);
  const size_t least_edges = divide_up(3 * Linker::wanted_edges(index.shape()), 4);
  const size_t range = weak.size();
  for (uint64_t id = 0; id < limit; ++id) {
    if (id > 0 && id % range == 0) {
      weak.reset(id);
      Sweep(index.store()).for_each([&](Record record) {
        if (record.is_live_node()) weak.count_edges(record);
      });
    }
    if (!weak.is_weak(id, least_edges)) continue;
    index.pages().yield();
    // All nodes of a small key have few edges, whether or not they have lost any.
    const CoreKey key = index.store().read(id)->key();
    if (keys.may_contain(key)) linker.relink(id, kBeamWidth);
  }
}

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

bool needs_consolidation(const Metapage& meta) {
  return meta.dead_records * kLiveRecordsPerDead > meta.live_records;
}

void link_whole_backlog(Index& index) {
  Inserter inserter(index, kBeamWidth);
  link_backlog(index, inserter, Backlog(index).size());
}

std::optional<CoreVacuumCounts> consolidate(Index& index, size_t memory_bytes) {
  RecordStore& store = index.store();

  // Only VACUUM kills records. Later inserts see these as dead, and so make no link to them.
  const uint32_t last_merge = drain_writers(index);
  // What made it seem worth while may have been the reserved records of a merge that has now ended.
  if (!needs_consolidation(Metapage::read(index.pages()))) return {};
  const Id limit = store.id_limit();
  DeadSet dead(store, limit, memory_bytes / 2);
  const KeySet keys = index.shape().has_keys() ? survey_keys(index, last_merge, dead)
                                               : survey_graph(index, last_merge, dead);

  Repair repair(index, dead);
  Census census;
  WeakNodes weak(std::min<size_t>(limit, std::max(memory_bytes / 4, kLeastIdsPerSweep)));
  for (Sweep sweep(store); sweep.next();) {
    repair.mend(sweep, weak);
    census.add(store, sweep);
  }
  relink_weak_nodes(index, std::move(weak), keys, limit);

  // An insert may still be following the ring through dead records.
  drain_writers(index);
  if (index.shape().has_keys())
    Metapage::edit(index.pages(), [](Metapage& meta) { ++meta.freeing_rounds; });
  free_dead_records(store, dead, limit);
  census.dead = 0;
  census.save(index);
  return census.counts;
}

}  // namespace pgdisk
