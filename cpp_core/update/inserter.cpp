#include "update/inserter.h"

#include <algorithm>

#include "base/random.h"
#include "graph/hubs.h"
#include "graph/key_walk.h"
#include "graph/links.h"
#include "graph/longest.h"
#include "search/calibrator.h"
#include "update/centre_upkeep.h"
#include "update/key_upkeep.h"
#include "update/store_record.h"

namespace pgdisk {

Inserter::Inserter(Index& index, size_t beam_width)
    : index_(index),
      beam_width_(beam_width),
      linker_(index),
      image_(index.shape()),
      point_(index.shape().dims),
      scratch_(index.shape().dims) {}

void Inserter::make_image(CoreRow row, CoreKey key) {
  const MutableRecord image = image_.reset(Kind::kNode);
  index_.codec().store(point_.data(), image, scratch_.data());
  image.set_key(key);
  image.add_row(row);
}

Id Inserter::insert(CoreRow row, CoreKey key, const void* vector) {
  const Placement placement = index_.codec().space().map(vector, Role::kRow, point_);
  if (placement != Placement::kInGraph) {
    add_to_lists(row, key, list_for(placement).kind);
    return kNoId;
  }
  ensure_centre(index_, point_.data());
  make_image(row, key);
  const Id node = link_image();
  if (twin_ == kNoId) consider_new_centre(index_, row, point_.data(), linker_.is_rounding_coarse());
  return node;
}

bool Inserter::try_to_join_node(CoreRow row, CoreKey key, const void* vector) {
  if (index_.codec().space().map(vector, Role::kRow, point_) != Placement::kInGraph) return false;
  make_image(row, key);
  const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
  const Id twin = linker_.search(image_.record(), point_.data(), beam_width_, Linker::Goal::kTwin);
  return twin != kNoId && add_row(twin, Kind::kCopies, row);
}

void Inserter::insert_copy(CoreRow row, Id node) {
  {
    const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
    if (add_row(node, Kind::kCopies, row)) return;
  }
  // The node has died, but a tombstone keeps its vector.
  const MutableRecord image = image_.reset(Kind::kNode);
  image.copy_vector(index_.store().read(node).record);
  image.add_row(row);
  index_.codec().decode(image, point_.data());
  link_image();
}

void Inserter::link(Id id) {
  index_.store().check_reference(id, id);
  const MutableRecord image = image_.assign(index_.store().read(id).record);
  if (!image.is_unlinked()) return;
  image.header().kind = Kind::kNode;
  index_.codec().decode(image, point_.data());
  link_image();
  if (created_ != kNoId && linker_.is_rounding_coarse()) {
    consider_new_centre(index_, image.row(0), point_.data(), true);
  }
}

Id Inserter::link_image() {
  created_ = twin_ = kNoId;
  while (!try_to_link_image()) {
    if (index_.shape().has_keys() ? try_start_key() : try_start_index()) break;
  }
  if (twin_ != kNoId) return twin_;
  if (created_ != kNoId) recalibrate(index_, 1, created_);
  return created_;
}

// Whether the image is of an unlinked record that another process has since linked or killed.
bool Inserter::is_overtaken() {
  const Record image = image_.record();
  return image.id() != kNoId && !is_unlinked_form_of(image, index_.store().read(image.id()).record);
}

// These two follow a search that found no live node. If there is none, they start a ring with the
// new one. Otherwise they mend the way to the others, and return false.
bool Inserter::try_start_index() {
  const WriterLock lock(index_.pages(), CORE_WRITERS_EXCLUSIVE);
  if (has_entry_points(index_.store()) && find_live_nodes()) return false;
  start_ring();
  if (created_ != kNoId) offer_as_longest(index_.find_root(0));
  return true;
}

bool Inserter::try_start_key() {
  const MutableRecord image = image_.record();
  const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
  bool has_hubs = false;
  {
    const KeyLock key_lock(index_.pages(), image.key());
    const GraphRoot root = index_.find_root(image.key());
    has_hubs = root.has(Part::kHub);
    if (first_living(index_.store(), root, Part::kRing) == kNoId) {
      image.header().degree = 0;
      created_ = start_link(index_, image, Part::kRing);
    }
  }
  const bool is_started = created_ != kNoId;
  if (!is_started || has_hubs) refresh_key(index_, image.key(), nullptr);
  if (is_started) sample_new_node();
  return is_started;
}

// All that the entry points lead to is dead, and VACUUM has not got as far as choosing others.
// This sweep stands in for that, once. False if no node lives.
bool Inserter::find_live_nodes() {
  EntryPointSample sample(index_.shape());
  Sweep(index_.store()).for_each([&](Record record) {
    if (record.is_live_node()) sample.consider(record.id());
  });
  if (!sample.empty()) sample.write_hubs(index_, kRootHub);
  return !sample.empty();
}

// The few nodes that are sampled also count for those that are not, so that most inserts leave the
// metapage alone.
void Inserter::sample_new_node() {
  Random random(image_.record().row(0) << 16 ^ created_);
  const uint32_t period = nodes_per_entry_point(index_.shape(), index_.meta().live_records);
  if (random.below(period) != 0) return;
  if (!index_.shape().has_keys())
    add_entry_point(index_, index_.find_root(0), image_.record(), random.next());
  const uint32_t blocks = index_.pages().block_count();
  Metapage::edit(index_.pages(), [&](Metapage& meta) {
    meta.known_blocks = std::max(meta.known_blocks, blocks);
    meta.live_records += std::min(period, UINT32_MAX - meta.live_records);
  });
  index_.refresh();
}

// The same within the key, whose count is in the directory.
void Inserter::sample_for_key() {
  const GraphRoot& searched = linker_.root();
  if (!searched.has(Part::kHub)) {
    // No search finds fewer nodes than this in a graph that is large enough for hubs.
    if (linker_.candidate_count() >= kLeastNodesForHubs / 4)
      refresh_key(index_, searched.key(), nullptr);
    return;
  }
  Random random(searched.key() << 16 ^ created_);
  const uint32_t period = nodes_per_entry_point(index_.shape(), searched[Part::kNodes]);
  if (random.below(period) != 0) return;

  const KeyLock lock(index_.pages(), searched.key());
  const GraphRoot root = index_.find_root(searched.key());
  if (!root.has(Part::kHub)) return;
  add_entry_point(index_, root, image_.record(), random.next());
  const uint32_t nodes = root[Part::kNodes];
  index_.directory()->set(root.key(), Part::kNodes,
                          std::min<uint64_t>(uint64_t{nodes} + period, kNoId - 1));
}

void Inserter::start_ring() {
  const MutableRecord image = image_.record();
  image.header().degree = 0;
  image.header().successor = kNoId;
  created_ = store_record(index_.store(), image, {}, kRootHub, [&](MutableRecord root, Id id) {
    image.header().id = image.header().successor = id;
    const Record entry = image;
    fill_hub(index_.codec(), {&entry, 1}, root);
    root.set_hubs_in_use(1);
    return true;
  });
}

// The shared lock makes VACUUM wait, so no record that we see alive is freed before we are done.
// False if the search finds no live node.
bool Inserter::try_to_link_image() {
  const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
  while (!is_overtaken()) {
    const Id twin =
        linker_.search(image_.record(), point_.data(), beam_width_, Linker::Goal::kTwinOrNeighbors);
    if (!linker_.has_candidates()) return false;
    if (twin != kNoId ? try_to_join(twin) : try_to_splice()) break;
  }
  return true;
}

// A row never moves, so an unlinked record becomes one of the twin's lists.
bool Inserter::try_to_join(Id twin) {
  const Record image = image_.record();
  bool has_joined = false;
  if (image.id() == kNoId) {
    has_joined = add_row(twin, Kind::kCopies, image.row(0));
  } else {
    RecordBuffer buffer(index_.shape());
    const MutableRecord list = buffer.reset(Kind::kCopies);
    list.header().id = image.id();
    list.copy_vector(image);
    list.add_row(image.row(0));
    const Id first = index_.store().read(twin)->header().next;
    const Id living = skip_dead(index_.store(), twin, first, &RecordHeader::next);
    has_joined = add_list(twin, first, living, list) != kNoId;
  }
  if (has_joined) twin_ = twin;
  return has_joined;
}

// Splices the new node into the ring after its nearest neighbour, in the write that creates it.
// False if that neighbour has died meanwhile, or the node needs no linking any more.
bool Inserter::try_to_splice() {
  RecordStore& store = index_.store();
  const Id predecessor = linker_.nearest();

  while (created_ == kNoId) {
    const RecordHeader seen = store.read(predecessor)->header();
    if (seen.kind != Kind::kNode || is_overtaken()) return false;
    const Id successor = skip_dead(store, predecessor, seen.successor, &RecordHeader::successor);
    if (successor == kNoId) {
      if (store.read(predecessor)->is_live_node()) store.fail(predecessor, "is off the ring");
      return false;
    }
    const std::span<const Id> neighbors = linker_.choose_edges(image_.record(), successor);
    image_.record().header().successor = successor;

    created_ = store_record(store, image_.record(), neighbors, predecessor,
                            [&](MutableRecord node, Id id) {
                              if (!node.is_live_node() || node.header().successor != seen.successor)
                                return false;
                              linker_.link_from_nearest(node, id);
                              node.header().successor = id;
                              return true;
                            });
  }
  linker_.add_back_edges(created_);
  offer_as_longest(linker_.root());
  if (index_.shape().has_keys()) sample_for_key();
  linker_.revisit_old_nodes(created_);
  sample_new_node();
  return true;
}

// VACUUM may have killed a key's hub since the root was read, but not freed it.
void Inserter::offer_as_longest(const GraphRoot& root) {
  const Record node = image_.record();
  const Id id = root[Part::kLongestHub];
  if (!index_.shape().metric.favors_long_vectors() || id == kNoId ||
      !LongestVectors::is_wanted(index_.store().read(id).record, node)) {
    return;
  }
  LongestVectors longest(index_.shape());
  longest.consider(node);
  index_.store().edit(id, [&](MutableRecord hub) {
    if (hub.kind() != Kind::kHub) return false;
    longest.offer_to(index_.codec(), hub);
    return true;
  });
}

// The first living list owns the chain.
void Inserter::add_to_lists(CoreRow row, CoreKey key, Kind kind) {
  const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
  const Part link = link_to(kind);
  const auto find_owner = [&] { return first_living(index_.store(), index_.find_root(key), link); };
  for (;; index_.pages().yield()) {
    if (const Id owner = find_owner(); owner != kNoId && add_row(owner, kind, row)) return;
    if (!index_.shape().has_keys())
      index_.store().fail(index_.find_root(0)[link], "should be a list");
    const KeyLock key_lock(index_.pages(), key);
    if (find_owner() != kNoId) continue;
    const MutableRecord list = image_.reset(kind);
    list.set_key(key);
    list.add_row(row);
    start_link(index_, list, link);
    return;
  }
}

// Adds the row to `owner` or its first list, or to a new list at the head of its chain. False if
// the owner has died meanwhile.
bool Inserter::add_row(Id owner, Kind list_kind, CoreRow row) {
  RecordStore& store = index_.store();
  for (;; index_.pages().yield()) {
    if (store.add_row(owner, row)) return true;
    RecordBuffer buffer(index_.shape());
    const MutableRecord list = buffer.reset(list_kind);
    Id first = kNoId;
    {
      const LockedRecord locked = store.read(owner);
      if (locked->row_capacity() == 0) return false;
      first = locked->header().next;
      list.copy_vector(locked.record);
    }

    const Id living = skip_dead(store, owner, first, &RecordHeader::next);
    if (living != kNoId && store.add_row(living, row)) return true;

    list.add_row(row);
    if (add_list(owner, first, living, list) != kNoId) return true;
  }
}

// Puts the list at the head of the owner's chain, if that still begins with `first`. `living` is
// the first list from there on that is not dead.
Id Inserter::add_list(Id owner, Id first, Id living, MutableRecord list) {
  list.header().next = living;
  return store_record(index_.store(), list, {&owner, 1}, owner, [&](MutableRecord record, Id id) {
    return record.row_capacity() > 0 && std::exchange(record.header().next, id) == first;
  });
}

}  // namespace pgdisk
