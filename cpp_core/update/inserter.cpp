#include "update/inserter.h"

#include <algorithm>
#include <bit>

#include "graph/hubs.h"
#include "graph/links.h"
#include "graph/longest.h"

namespace pgdisk {
namespace {

// Tombstones take no place in the pool, so these bound a search among many of them.
constexpr size_t kHopsPerPoolEntry = 8;
constexpr size_t kSearchBytes = size_t{8} << 20;
constexpr float kMargin = 0.5F;  // see Frontier

// Entry points are sampled afresh each time about this fraction of the ids has been handed out.
constexpr uint32_t kRefreshesPerTurnover = 16;
constexpr uint32_t kLeastRefreshPeriod = 16;

}  // namespace

Inserter::Inserter(const CorePages& pages)
    : index_(pages),
      scorer_(index_.shape()),
      search_(index_.store(), scorer_),
      delta_pruner_(index_.shape(), index_.meta().alpha),
      scratch_(index_.shape().dims),
      image_(index_.shape()),
      toward_new_(index_.shape().dims),
      from_new_(index_.shape().dims) {}

void Inserter::insert(CoreRow row, const void* vector, size_t beam_width) {
  const Placement placement = index_.codec().space().map(vector, Role::kRow, point_);
  if (placement != Placement::kInGraph) {
    const auto [owner, kind] = list_for(placement);
    const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
    image_.reset(kind);
    if (!add_row(owner, kind, row)) index_.store().fail(owner, "should be a list");
    return;
  }

  ensure_centre();
  const MutableRecord image = image_.reset(Kind::kNode);
  index_.codec().store(point_.data(), image, scratch_.data());
  image.add_row(row);
  created_ = kNoId;
  while (!try_insert(row, beam_width)) {
    // The entry points led to no live node. Alone, we can tell whether there is any.
    const WriterLock lock(index_.pages(), CORE_WRITERS_EXCLUSIVE);
    if (refresh_hubs(index_)) continue;
    start_ring();
    return offer_as_longest();
  }

  const uint32_t period = std::bit_floor(index_.meta().live_records / kRefreshesPerTurnover);
  if (created_ != kNoId && created_ % std::max(period, kLeastRefreshPeriod) == 0) {
    refresh_hubs(index_);
    index_.refresh();
  }
}

void Inserter::ensure_centre() {
  if (index_.meta().has_centre != 0) return;
  const WriterLock lock(index_.pages(), CORE_WRITERS_EXCLUSIVE);
  index_.refresh();
  if (index_.meta().has_centre == 0) index_.set_centre(point_.data());
}

void Inserter::start_ring() {
  const MutableRecord image = image_.record();
  image.header().degree = 0;
  image.header().successor = kNoId;
  index_.store().create(image, {}, kRootHub, [&](MutableRecord root, Id id) {
    image.header().id = image.header().successor = id;
    const Record entry = image;
    fill_hub(index_.codec(), {&entry, 1}, root);
    root.header().successor = 1;
    return true;
  });
}

// The shared lock makes VACUUM wait, so no record that we see alive is freed before we are done.
bool Inserter::try_insert(CoreRow row, size_t beam_width) {
  const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
  for (;;) {
    const Id twin = find_candidates(beam_width);
    if (candidates_.empty()) return false;
    if (twin != kNoId ? add_row(twin, Kind::kCopies, row) : try_link()) return true;
  }
}

// Returns the node that already has this vector, if the search meets one.
Id Inserter::find_candidates(size_t beam_width) {
  candidates_.clear();
  toward_new_.clear();
  const size_t pool_size = index_.meta().build_pool;
  // A search expands two or three times its pool, and all of those are candidates.
  pool_.reset(
      std::max(pool_size / 4, std::min<size_t>(pool_size, index_.shape().max_degree * 3 / 4)));
  scorer_.aim_at_point(index_.codec(), point_.data());
  search_.start({.width = beam_width, .caution = 0, .memory_bytes = kSearchBytes});
  search_.frontier().set_margin(kMargin);
  Id twin = kNoId;
  const auto visit = [&](Record record, Score score) {
    if (!record.is_live_node()) return;
    if (record.has_same_vector(image_.record())) twin = record.id();
    pool_.offer(score.value);
    add_candidate(record);
  };
  while (twin == kNoId && !search_.frontier().is_out_of_memory() &&
         (candidates_.empty() || search_.steps() < pool_size * kHopsPerPoolEntry) &&
         search_.step(pool_.bound(), visit)) {
  }
  return twin;
}

// The record must be the last one scored.
void Inserter::add_candidate(Record record) {
  candidates_.push_back({record.id(), record.header().squared_norm});
  toward_new_.add(scorer_.offset());
}

size_t Inserter::candidate_for(Id id) {
  const auto found = std::ranges::find(candidates_, id, &Candidate::id);
  if (found != candidates_.end()) return found - candidates_.begin();
  const LockedRecord locked = index_.store().read(id);
  if (!locked->is_in_graph()) index_.store().fail(id, "is on the ring but not a node");
  scorer_.score(locked.record);
  add_candidate(locked.record);
  return candidates_.size() - 1;
}

// Splices the new node into the ring after its nearest neighbour, in the write that creates it.
// False if that neighbour has died meanwhile.
bool Inserter::try_link() {
  RecordStore& store = index_.store();
  size_t nearest = 0;
  for (size_t i = 1; i < candidates_.size(); ++i) {
    if (toward_new_[i].length < toward_new_[nearest].length) nearest = i;
  }
  const Id predecessor = candidates_[nearest].id;

  while (created_ == kNoId) {
    const RecordHeader seen = store.read(predecessor)->header();
    if (seen.kind != Kind::kNode) return false;
    const Id successor = skip_dead(store, predecessor, seen.successor, &RecordHeader::successor);
    if (successor == kNoId) {
      if (store.read(predecessor)->is_live_node()) store.fail(predecessor, "is off the ring");
      return false;
    }
    choose_edges(candidate_for(successor));
    image_.record().header().successor = successor;

    created_ =
        store.create(image_.record(), neighbors_, predecessor, [&](MutableRecord node, Id id) {
          if (!node.is_live_node() || node.header().successor != seen.successor) return false;
          delta_pruner_.force(index_.codec(), node, back_edge(nearest, id));
          node.header().successor = id;
          return true;
        });
  }
  std::erase(neighbors_, predecessor);
  add_back_edges();
  offer_as_longest();
  return true;
}

void Inserter::choose_edges(size_t successor) {
  order_.assign(1, successor);
  for (size_t i = 0; i < candidates_.size(); ++i) {
    if (i != successor) order_.push_back(i);
  }
  from_new_.clear();
  for (const size_t i : order_) from_new_.add_reversed(toward_new_[i]);

  const MutableRecord image = image_.record();
  image.header().degree = 0;
  neighbors_.clear();
  edge_candidates_.clear();
  for (const uint32_t kept :
       pruner_.prune(from_new_, 1, index_.shape().max_degree, index_.meta().alpha)) {
    const Candidate& target = candidates_[order_[kept]];
    index_.codec().set_edge(image, image.degree(), target.id, from_new_[kept], target.squared_norm);
    neighbors_.push_back(target.id);
    edge_candidates_.push_back(order_[kept]);
  }
}

NewEdge Inserter::back_edge(size_t candidate, Id id) {
  return {id, toward_new_[candidate], image_.record().header().squared_norm};
}

// The search is not repeated under the locks. At worst a neighbour's list has changed since, and
// delta pruning works on the list as it finds it.
void Inserter::add_back_edges() {
  std::ranges::sort(neighbors_);
  index_.store().edit_neighbors(neighbors_, [&](MutableRecord node) {
    // Each edge taken costs a page write. The last ones chosen are not worth an eviction as well.
    const size_t max_degree = index_.shape().max_degree;
    const size_t edge = image_.record().find_edge(node.id());
    return node.is_live_node() && (node.degree() < max_degree || edge < max_degree * 5 / 8) &&
           delta_pruner_.offer(index_.codec(), node, back_edge(edge_candidates_[edge], created_));
  });
}

void Inserter::offer_as_longest() {
  const Record node = image_.record();
  if (!index_.shape().metric.favors_long_vectors() ||
      !LongestVectors::is_wanted(index_.store().read(kLongestHub).record, node)) {
    return;
  }
  LongestVectors longest(index_.shape());
  longest.consider(node);
  index_.store().edit(kLongestHub, [&](MutableRecord hub) {
    longest.offer_to(index_.codec(), hub);
    return true;
  });
}

// Adds the row to `owner` or its first list, or to a new list at the head of its chain. False if
// the owner has died meanwhile.
bool Inserter::add_row(Id owner, Kind list_kind, CoreRow row) {
  RecordStore& store = index_.store();
  for (;; index_.pages().yield()) {
    if (store.add_row(owner, row)) return true;
    Id first = kNoId;
    {
      const LockedRecord locked = store.read(owner);
      if (locked->row_capacity() == 0) return false;
      first = locked->header().next;
    }

    const Id living = skip_dead(store, owner, first, &RecordHeader::next);
    if (living != kNoId && store.add_row(living, row)) return true;

    RecordBuffer buffer(index_.shape());
    const MutableRecord list = buffer.reset(list_kind);
    list.copy_vector(image_.record());
    list.header().next = living;
    list.add_row(row);
    const auto link = [&](MutableRecord record, Id id) {
      return record.row_capacity() > 0 && std::exchange(record.header().next, id) == first;
    };
    if (store.create(list, {&owner, 1}, owner, link) != kNoId) return true;
  }
}

}  // namespace pgdisk
