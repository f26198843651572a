#include "update/key_upkeep.h"

#include "graph/hubs.h"
#include "graph/key_walk.h"
#include "graph/longest.h"
#include "update/store_record.h"

namespace pgdisk {
namespace {

// The record comes first, so that the entry always names a hub. A crash between them wastes a slot.
Id ensure_hub(Index& index, const GraphRoot& root, Part part) {
  if (root.has(part)) return root[part];
  RecordBuffer buffer(index.shape());
  const MutableRecord hub = buffer.reset(Kind::kHub);
  hub.set_key(root.key());
  hub.set_hubs_in_use(1);
  const Id id = index.store().create(hub, {}, kNoId, [](MutableRecord, Id) { return true; });
  index.directory()->set(root.key(), part, id);
  return id;
}

void drop_hubs(Index& index, const GraphRoot& root, DeadSet& dead) {
  RecordStore& store = index.store();
  for (const Part part : {Part::kHub, Part::kLongestHub, Part::kNodes, Part::kPage}) {
    if (root.has(part)) index.directory()->set(root.key(), part, kNoId);
  }
  for (const Part part : {Part::kHub, Part::kLongestHub}) {
    for (Id id = root[part]; id != kNoId;) {
      const Id hub = std::exchange(id, kNoId);
      store.edit(hub, [&](MutableRecord record) {
        if (record.kind() != Kind::kHub || record.key() != root.key()) {
          store.fail(hub, "should be a hub");
        }
        id = record.header().next;
        if (id != kNoId) store.check_reference(id, hub);
        record.initialize(Kind::kDeadList, hub);
        return true;
      });
      dead.add(hub);
    }
  }
}

// What a walk round the ring finds.
struct RingSummary {
  RingSummary(Index& index, const GraphRoot& root)
      : entry_points(index.shape()), longest(index.shape()) {
    const auto consider = [&](Record node) {
      entry_points.consider(node.id());
      if (index.shape().metric.favors_long_vectors()) longest.consider(node);
    };
    for (LinkCursor cursor(index.store(), root, Part::kRing); cursor.next(consider);) ++nodes;
  }

  EntryPointSample entry_points;
  LongestVectors longest;
  uint32_t nodes = 0;
};

void write_hubs(Index& index, const GraphRoot& root, RingSummary& ring) {
  index.directory()->set(root.key(), Part::kNodes, ring.nodes);
  ring.entry_points.write_hubs(index, ensure_hub(index, root, Part::kHub));
  if (!index.shape().metric.favors_long_vectors()) return;
  index.store().edit(ensure_hub(index, root, Part::kLongestHub), [&](MutableRecord hub) {
    if (hub.kind() != Kind::kHub) index.store().fail(hub.id(), "should be a hub");
    hub.header().degree = 0;
    ring.longest.offer_to(index.codec(), hub);
    return true;
  });
}

}  // namespace

Id start_link(Index& index, MutableRecord image, Part link) {
  return store_record(index.store(), image, {}, kNoId, [&](MutableRecord first, Id id) {
    if (link == Part::kRing) first.header().successor = id;
    index.directory()->set(first.key(), link, id);
    return true;
  });
}

// The walk may be long, so inserts are not kept waiting for it. What it finds are only hints.
void refresh_key(Index& index, CoreKey key, DeadSet* dead) {
  RingSummary ring(index, index.find_root(key));

  const KeyLock lock(index.pages(), key);
  const GraphRoot stored = index.directory()->find(key);
  const GraphRoot root = index.find_root(key);
  for (const Part link : kLinkParts) {
    const Id living = first_living(index.store(), root, link);
    if (living != stored[link]) index.directory()->set(key, link, living);
  }
  if (ring.nodes < kLeastNodesForHubs / 2 && dead != nullptr) {
    drop_hubs(index, root, *dead);
  } else if (ring.nodes >= (root.has(Part::kHub) ? 1 : kLeastNodesForHubs)) {
    write_hubs(index, root, ring);
  }
}

}  // namespace pgdisk
