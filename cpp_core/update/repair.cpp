#include "update/repair.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "graph/links.h"

namespace pgdisk {
namespace {

constexpr size_t kLeastChoicesPerTombstone = 3;
// A node's neighbours share most of theirs, so a few tombstones offer enough to choose from. To
// explore them all would take time by the square of the degree.
constexpr size_t kMostLostEdgesExplored = 8;
// For new rows, or old nodes would gather ever more of the edges.
constexpr size_t kPlacesLeftOpen = 1;
// Bounds the work for a node that is nearly alone among tombstones.
constexpr size_t kMostTombstonesExplored = 512;

bool same_bytes(Record a, Record b) {
  return std::memcmp(a.bytes(), b.bytes(), a.shape().slot_bytes) == 0;
}

}  // namespace

Repair::Repair(Index& index, const DeadSet& dead)
    : index_(index),
      dead_(dead),
      scorer_(index.shape()),
      delta_pruner_(index.shape(), index.meta().alpha),
      plans_(index.shape().slots_per_page(), RecordBuffer(index.shape())),
      point_(index.shape().dims),
      offset_(index.shape().dims) {}

// Planning reads other pages, so it works on a copy with nothing locked. If an insert changes the
// record meanwhile, the plan is made again, so that no new edge or row is lost.
void Repair::mend(const Sweep& sweep, WeakNodes& weak) {
  RecordStore& store = index_.store();
  std::vector<Id> planned;
  for (size_t i = 0; i < sweep.size(); ++i) {
    if (sweep[i].row_capacity() == 0) continue;
    const MutableRecord copy = plans_[i].assign(sweep[i]);
    if (plan(copy)) planned.push_back(sweep.id(i));
    if (copy.is_live_node()) weak.count_edges(copy, lost_.size());
  }

  const auto apply = [&](MutableRecord stored, Record expected) {
    if (!same_bytes(stored, expected)) return false;
    std::memcpy(stored.mutable_bytes(), plans_[stored.id() - sweep.id(0)].record().bytes(),
                index_.shape().slot_bytes);
    return true;
  };
  std::vector<Id> overtaken;
  store.edit(planned, [&](MutableRecord stored) {
    if (apply(stored, sweep[stored.id() - sweep.id(0)])) return true;
    overtaken.push_back(stored.id());
    return false;
  });

  for (const Id id : overtaken) {
    RecordBuffer buffer(index_.shape());
    for (bool done = false; !done; index_.pages().yield()) {
      const Record current = buffer.assign(store.read(id).record);
      done = !plan(plans_[id - sweep.id(0)].assign(current)) ||
             store.edit(id, [&](MutableRecord stored) { return apply(stored, current); });
    }
  }
}

// False if the record needs no change.
bool Repair::plan(MutableRecord record) {
  Id& next = record.header().next;
  const bool relinked = next != kNoId && dead_.contains(next);
  if (relinked) next = skip_dead(index_.store(), record.id(), next, &RecordHeader::next);
  if (!record.is_live_node()) return relinked;

  lost_.clear();
  for (size_t i = record.degree(); i-- > 0;) {
    if (!dead_.contains(record.target(i))) continue;
    lost_.emplace_back(record.length(i), record.target(i));
    record.remove_edge(i);
  }
  if (!lost_.empty()) plan_edges(record);
  return relinked || !lost_.empty();
}

void Repair::plan_edges(MutableRecord node) {
  const Codec& codec = index_.codec();
  RecordStore& store = index_.store();
  codec.decode(node, point_.data());
  scorer_.aim_at_point(codec, point_.data());
  NewEdge edge{};

  Id& successor = node.header().successor;
  if (std::ranges::contains(lost_, successor, &Ranked::tag)) {
    const Id living = skip_dead(store, node.id(), successor, &RecordHeader::successor);
    if (living == kNoId || !measure(living, &edge)) store.fail(node.id(), "is off the ring");
    if (living != node.id()) add_edge(node, edge);
    successor = living;
  }

  std::ranges::sort(lost_);
  find_substitutes(node);
  std::vector<Id> first_choices;
  for (size_t i = 0; i < std::min(lost_.size(), substitutes_.size()); ++i) {
    first_choices.push_back(substitutes_[i].tag());
    store.touch(first_choices.back());
  }
  store.prefetch(first_choices);
  for (const Ranked substitute : substitutes_) {
    if (node.degree() + kPlacesLeftOpen >= index_.shape().max_degree) break;
    if (measure(substitute.tag(), &edge) && !delta_pruner_.is_redundant(codec, node, edge.offset)) {
      add_edge(node, edge);
    }
  }
}

// The lost edges have left room for it.
void Repair::add_edge(MutableRecord node, const NewEdge& edge) {
  if (node.find_edge(edge.target) < node.degree()) return;
  index_.codec().set_edge(node, node.degree(), edge.target, edge.offset, edge.target_squared_norm);
}

// As in IP-DiskANN, lost edges are replaced from their tombstones' own neighbours. Leaves the
// nearest of those in substitutes_, nearest first.
void Repair::find_substitutes(Record node) {
  seen_.clear();
  seen_.insert(node.id());
  for (size_t i = 0; i < node.degree(); ++i) seen_.insert(node.target(i));
  std::vector<Id> tombstones(std::min<size_t>(lost_.size(), kMostLostEdgesExplored));
  for (size_t i = 0; i < tombstones.size(); ++i) {
    // From the nearest to the farthest, evenly.
    tombstones[i] =
        lost_[i * (lost_.size() - 1) / std::max<size_t>(tombstones.size() - 1, 1)].tag();
    seen_.insert(tombstones[i]);
    index_.store().touch(tombstones[i]);
  }
  substitutes_.clear();
  further_.clear();
  index_.store().prefetch(tombstones);
  const size_t choices =
      std::max(kLeastChoicesPerTombstone, divide_up(lost_.size(), tombstones.size()) + 1);
  for (const Id tombstone : tombstones) explore(tombstone, choices);

  size_t heap_size = 0;
  for (size_t explored = 0; substitutes_.size() < lost_.size() && !further_.empty() &&
                            explored < kMostTombstonesExplored;) {
    while (heap_size < further_.size()) {
      std::push_heap(further_.begin(), further_.begin() + static_cast<ptrdiff_t>(++heap_size),
                     std::greater());
    }
    std::ranges::pop_heap(further_, std::greater());
    const Id tombstone = further_.back().tag();
    further_.resize(--heap_size);
    if (seen_.insert(tombstone)) {
      explore(tombstone, choices);
      ++explored;
    }
  }
  std::ranges::sort(substitutes_);
}

void Repair::explore(Id tombstone, size_t choices) {
  {
    const LockedRecord locked = index_.store().read(tombstone);
    if (!locked->is_in_graph()) return;
    scorer_.score(locked.record);
    const EdgeEstimates edges = scorer_.estimate_edges(locked.record, 0);
    ranked_.resize(edges.targets.size());
    for (size_t i = 0; i < ranked_.size(); ++i) ranked_[i] = edges.ranked(i);
  }
  std::erase_if(ranked_, [&](Ranked edge) {
    index_.store().check_reference(edge.tag(), tombstone);
    if (!dead_.contains(edge.tag())) return false;
    further_.push_back(edge);
    return true;
  });
  // Most of the nearest are the node's neighbours already.
  std::erase_if(ranked_, [&](Ranked edge) { return seen_.contains(edge.tag()); });
  const std::span best = std::span(ranked_).first(std::min(choices, ranked_.size()));
  std::ranges::partial_sort(ranked_, ranked_.begin() + std::ssize(best));
  for (const Ranked edge : best) {
    if (seen_.insert(edge.tag())) substitutes_.push_back(edge);
  }
}

// False unless the target is a live node.
bool Repair::measure(Id target, NewEdge* edge) {
  const LockedRecord locked = index_.store().read(target);
  if (!locked->is_live_node()) return false;
  scorer_.score(locked.record);
  offset_.clear();
  *edge = {target, offset_.add_reversed(scorer_.offset()), locked->header().squared_norm};
  return true;
}

}  // namespace pgdisk
