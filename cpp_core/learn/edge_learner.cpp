#include "learn/edge_learner.h"

#include <algorithm>
#include <cstring>

#include "base/id_table.h"
#include "base/top_k.h"

namespace pgdisk {
namespace {

// What RecordHeader::learned_degree can hold.
constexpr size_t kMostLearnedEdges = 31;
constexpr size_t kNodesPerLock = 32;
// A search for a row passes its nearest neighbours, so their edges to it must stay.
constexpr size_t kShortestEdgesKept = 4;

Id node_of(uint64_t place) { return place >> 32; }
uint32_t position_of(uint64_t place) { return static_cast<uint32_t>(place); }

// The better a result, the likelier a search is to expand it, and the more it matters to find it.
constexpr float weight_of(size_t rank) { return 1 / static_cast<float>(rank + 4); }
// One query does not join two of its lesser results.
constexpr float kLeastWeight = weight_of(0) * weight_of(kResultsPerQuery - 1);

std::span<const uint64_t> take_node(std::span<const uint64_t>& places) {
  size_t count = 1;
  while (count < places.size() && node_of(places[count]) == node_of(places[0])) ++count;
  return std::exchange(places, places.subspan(count)).first(count);
}

}  // namespace

EdgeLearner::EdgeLearner(Index& index, size_t memory_bytes)
    : index_(index),
      in_degrees_(index.store(), memory_bytes),
      most_learned_(std::min<size_t>(index.shape().max_degree * 3 / 8, kMostLearnedEdges)),
      point_(index.shape().dims),
      difference_(index.shape().dims),
      toward_node_(index.shape().dims),
      from_node_(index.shape().dims) {}

void EdgeLearner::link(const Results& results) {
  std::vector<uint64_t> places;
  places.reserve(results.size());
  for (size_t position = 0; position < results.size(); ++position) {
    if (results[position] != kNoId) places.push_back(uint64_t{results[position]} << 32 | position);
  }
  std::ranges::sort(places);

  for (Places left = places; !left.empty();) {
    const Places before = left;
    for (size_t nodes = 0; nodes < kNodesPerLock && !left.empty(); ++nodes) take_node(left);
    link_nodes(results, before.first(before.size() - left.size()));
  }
}

// As for an insert, the lock keeps VACUUM from freeing a target that was seen alive. Planning reads
// other pages, so it works on copies, and a node that has changed meanwhile is left as it is.
void EdgeLearner::link_nodes(const Results& results, Places places) {
  RecordStore& store = index_.store();
  const size_t slot_bytes = index_.shape().slot_bytes;
  std::vector<Id> ids;
  std::vector<RecordBuffer> seen;
  std::vector<RecordBuffer> planned;

  const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
  while (!places.empty()) {
    index_.pages().yield();
    const Places of_node = take_node(places);
    const Id id = node_of(of_node.front());
    const std::vector<Id> targets = choose_targets(results, of_node);
    store.prefetch(targets);
    RecordBuffer before(index_.shape());
    if (!before.assign(store.read(id).record).is_live_node()) continue;
    RecordBuffer after = before;
    plan(after.record(), targets);
    if (std::memcmp(before.record().bytes(), after.record().bytes(), slot_bytes) == 0) continue;
    ids.push_back(id);
    seen.push_back(std::move(before));
    planned.push_back(std::move(after));
  }

  store.edit(ids, [&](MutableRecord node) {
    const size_t at = std::ranges::find(ids, node.id()) - ids.begin();
    if (std::memcmp(node.bytes(), seen[at].record().bytes(), slot_bytes) != 0) return false;
    std::memcpy(node.mutable_bytes(), planned[at].record().bytes(), slot_bytes);
    return true;
  });
}

// The best first.
std::vector<Id> EdgeLearner::choose_targets(const Results& results, Places of_node) {
  // So many queries tell a popular node's best companions well enough.
  constexpr size_t kMostQueries = 1024;
  IdTable numbers;
  std::vector<Id> companions;
  std::vector<float> weights;
  for (const uint64_t place : of_node.first(std::min(of_node.size(), kMostQueries))) {
    const size_t own_rank = position_of(place) % kResultsPerQuery;
    for (size_t rank = 0; rank < kResultsPerQuery; ++rank) {
      const Id other = results[position_of(place) - own_rank + rank];
      if (other == kNoId || rank == own_rank) continue;
      if (numbers.insert(other)) {
        companions.push_back(other);
        weights.push_back(0);
      }
      weights[numbers.find(other)] += weight_of(own_rank) * weight_of(rank);
    }
  }

  TopK<Ranked> best(most_learned_);
  for (size_t i = 0; i < companions.size() && most_learned_ > 0; ++i) {
    if (weights[i] >= kLeastWeight) best.offer(Ranked(-weights[i], companions[i]));
  }
  std::vector<Id> targets;
  for (const Ranked target : best.sorted()) targets.push_back(target.tag());
  return targets;
}

void EdgeLearner::plan(MutableRecord node, std::span<const Id> targets) {
  const auto is_wanted = [&](Id id) { return std::ranges::contains(targets, id); };
  size_t unwanted = 0;
  for (size_t i = 0; i < node.learned_degree(); ++i) unwanted += is_wanted(node.target(i)) ? 0 : 1;
  for (size_t i = node.learned_degree(); i-- > 0 && unwanted + targets.size() > most_learned_;) {
    if (is_wanted(node.target(i))) continue;
    node.mark_unlearned(i);
    --unwanted;
  }
  for (size_t i = node.learned_degree(); i < node.degree(); ++i) {
    if (is_wanted(node.target(i))) node.mark_learned(i);
  }

  index_.codec().decode(node, point_.data());
  for (const Id target : targets) {
    if (node.find_edge(target) == node.degree() && !add_edge(node, target)) break;
  }
}

// False if the node has no place for any more.
bool EdgeLearner::add_edge(MutableRecord node, Id target) {
  index_.store().touch_vector(target);
  const size_t place = choose_place(node);
  if (place == node.shape().max_degree) return false;
  const LockedRecord other = index_.store().read(target);
  if (!other->is_live_node() || other->key() != node.key()) return true;

  if (place < node.degree()) in_degrees_.add(node.target(place), -1);
  in_degrees_.add(target, 1);
  toward_node_.clear();
  from_node_.clear();
  const Codec& codec = index_.codec();
  toward_node_.add(difference_.data(),
                   codec.subtract(point_.data(), other.record, difference_.data()));
  codec.set_edge(node, place, target, from_node_.add_reversed(toward_node_.back()),
                 other->header().squared_norm);
  node.mark_learned(place);
  return true;
}

// A free place, or else that of the edge whose target has the most others. It is max_degree if no
// edge can be spared. Under inner product the longest vectors hold most of the edges, while the
// rows that queries miss have few, so this choice gains as much as the new edges do.
size_t EdgeLearner::choose_place(Record node) const {
  const size_t max_degree = node.shape().max_degree;
  if (node.degree() < max_degree) return node.degree();

  size_t place = max_degree;
  size_t most_edges = max_degree / 2;
  for (size_t i = node.learned_degree(); i < max_degree; ++i) {
    const size_t edges = in_degrees_.of(node.target(i));
    if (edges <= most_edges || node.is_edge_pinned(i)) continue;
    size_t shorter = 0;
    for (size_t j = 0; j < max_degree && shorter < kShortestEdgesKept; ++j) {
      shorter += node.length(j) <= node.length(i) && j != i ? 1 : 0;
    }
    if (shorter < kShortestEdgesKept) continue;
    place = i;
    most_edges = edges;
  }
  return place;
}

}  // namespace pgdisk
