#include "update/linker.h"

#include <algorithm>
#include <cmath>

namespace pgdisk {
namespace {

// Tombstones take no place in the pool, so these bound a search among many of them.
constexpr size_t kHopsPerPoolEntry = 8;
constexpr size_t kSearchBytes = size_t{8} << 20;
constexpr float kMargin = 0.5F;  // see Frontier
// A node this many times farther than a search's whole pool is taken to be in another cluster.
constexpr float kClusterGap = 2.5F;
constexpr Id kGrowthPerVisit = 4;
constexpr size_t kWantedEdges = 8;
// A twin that is missed costs only a slot.
constexpr size_t kPoolForTwin = 6;

}  // namespace

size_t Linker::wanted_edges(const Shape& shape) {
  return std::clamp<size_t>(shape.max_degree / 4, 1, kWantedEdges);
}

Linker::Linker(Index& index)
    : index_(index),
      scorer_(index.shape()),
      search_(index.store(), scorer_),
      delta_pruner_(index.shape(), index.meta().alpha),
      toward_node_(index.shape().dims),
      from_node_(index.shape().dims) {}

Id Linker::search(Record node, const float* point, size_t beam_width, Goal goal) {
  beam_width_ = beam_width;
  candidates_.clear();
  toward_node_.clear();
  by_distance_.clear();
  squared_norm_ = node.header().squared_norm;
  centre_ = node.header().centre;
  error_ = node.header().error;
  scorer_.aim_at_point(index_.codec(), point);
  root_ = index_.find_root(node.key());
  search_.start({.graphs = {&root_, 1},
                 .width = beam_width,
                 .rounding_margin = 0,
                 .memory_bytes = kSearchBytes,
                 .watches = true});
  search_.frontier().set_margin(kMargin);

  Id twin = kNoId;
  const auto visit = [&](Record record, Score score) {
    if (!record.is_live_node() || record.id() == node.id()) return;
    // Only a row that is not stored yet can take a twin's bytes in place of its own.
    if (goal != Goal::kNeighbors &&
        (node.id() == kNoId ? index_.codec().has_point(record, point, node)
                            : record.has_same_vector(node))) {
      twin = record.id();
    }
    pool_.offer(score.value);
    const float doubt = is_coarser(record) ? record.header().error * record.header().error : 0;
    by_distance_.emplace_back(score.value + doubt, candidates_.size());
    add_candidate(record, node.id());
  };
  const size_t build_pool = index_.meta().build_pool;
  const auto may_go_on = [&] {
    return twin == kNoId && !search_.frontier().is_out_of_memory() &&
           (candidates_.empty() || search_.steps() < build_pool * kHopsPerPoolEntry);
  };
  // A search expands two or three times its pool, and all of those are candidates.
  size_t pool_size =
      std::max(build_pool / 4, std::min<size_t>(build_pool, index_.shape().max_degree * 3 / 4));
  pool_.reset(goal == Goal::kTwin ? kPoolForTwin : pool_size);
  if (goal == Goal::kTwin) {
    while (may_go_on() && search_.step(pool_.bound(), visit)) {
    }
    return twin;
  }
  while (may_go_on()) {
    if (search_.step(pool_.bound(), visit) || search_.look_elsewhere()) continue;
    // A row that is linked among the wrong nodes stays there, and misleads later inserts too.
    const NearestNodes& nearest = search_.nearest();
    const bool is_hard =
        nearest.has_late_arrivals() || nearest.are_rarely_sighted(search_.frontier());
    if (!is_hard || pool_size >= build_pool) break;
    pool_.reset(pool_size *= 2);
    for (const Ranked candidate : by_distance_) pool_.offer(candidate.value());
  }

  // Edges to distant nodes are what joins separate clusters, and a search that starts nearby passes
  // none. Entry points stand in for them, since their pages are in memory.
  const float least_far = kClusterGap * kClusterGap * pool_.bound();
  for (const Ranked entry : search_.random_entry_points()) {
    if (twin != kNoId || entry.value() < least_far || !search_.frontier().claim(entry.tag()))
      continue;
    const LockedRecord far = index_.store().read(entry.tag());
    if (far->is_live_node() && far->key() == node.key())
      visit(far.record, scorer_.score(far.record));
  }
  std::ranges::sort(by_distance_);
  return twin;
}

// A record from before the node's centre may lie far from its row.
bool Linker::is_coarser(Record record) const {
  return record.header().centre != centre_ && record.header().error > 2 * error_;
}

bool Linker::is_rounding_coarse() const {
  constexpr size_t kNeighbors = 4;
  constexpr float kLeastDistanceInErrors = 8;
  const float least = kLeastDistanceInErrors * error_;
  return by_distance_.size() >= kNeighbors && by_distance_[kNeighbors - 1].value() < least * least;
}

// The record must be the last one scored.
void Linker::add_candidate(Record record, Id node) {
  const bool leads_to_node = node != kNoId && record.find_edge(node) < record.degree();
  const bool is_finer = record.header().centre != centre_ && error_ > 2 * record.header().error;
  candidates_.push_back(
      {record.id(), record.header().squared_norm, leads_to_node, is_coarser(record), is_finer});
  Offset offset = scorer_.offset();
  // The edge gets the least length that the row is likely to be at, or no search among the finer
  // records would ever follow it.
  if (is_coarser(record)) {
    const float error = record.header().error;
    const float deviation =
        2 * offset.length * error / std::sqrt(static_cast<float>(toward_node_.dims()));
    const float least = offset.length * offset.length - error * error - 2 * deviation;
    offset.length = std::min(offset.length, std::sqrt(std::max(least, error_ * error_)));
  }
  toward_node_.add(offset);
}

size_t Linker::candidate_for(Id id) {
  const auto found = std::ranges::find(candidates_, id, &Candidate::id);
  if (found != candidates_.end()) return found - candidates_.begin();
  const LockedRecord locked = index_.store().read(id);
  if (!locked->is_in_graph()) index_.store().fail(id, "is on the ring but not a node");
  scorer_.score(locked.record);
  add_candidate(locked.record, kNoId);
  return candidates_.size() - 1;
}

// Chooses the node's edges, beginning with the one to candidate `first`.
void Linker::prune_candidates(size_t first) {
  std::vector<uint32_t> order(1, first);
  for (const Ranked candidate : by_distance_) {
    if (candidate.tag() != first) order.push_back(candidate.tag());
  }
  from_node_.clear();
  for (const uint32_t candidate : order) from_node_.add_reversed(toward_node_[candidate]);

  const auto kept = pruner_.prune(from_node_, 1, index_.shape().max_degree, index_.meta().alpha);
  chosen_offsets_.assign(kept.begin(), kept.end());
  chosen_.clear();
  neighbors_.clear();
  for (const uint32_t at : kept) {
    chosen_.push_back(order[at]);
    neighbors_.push_back(candidates_[order[at]].id);
  }
}

std::span<const Id> Linker::choose_edges(MutableRecord node, Id successor) {
  prune_candidates(candidate_for(successor));
  node.header().degree = 0;
  for (size_t i = 0; i < chosen_.size(); ++i) {
    index_.codec().set_edge(node, i, neighbors_[i], from_node_[chosen_offsets_[i]],
                            candidates_[chosen_[i]].squared_norm);
  }
  return neighbors_;
}

// The edges that the search saw are the only ones known. True if the record has changed.
bool Linker::offer(MutableRecord record, const NewEdge& edge, Need need) {
  Frontier& frontier = search_.frontier();
  const DeltaPruner::Outcome outcome = delta_pruner_.offer(
      index_.codec(), record, edge, need, [&](Id id) { return frontier.sightings(id); });
  if (outcome.evicted != kNoId) frontier.forget_sighting(outcome.evicted);
  return outcome.changed;
}

bool Linker::offer_back(MutableRecord record, size_t candidate, Id id, Need need) {
  // A search must follow all edges of a coarse record, so it gets none that it can do without.
  if (candidates_[candidate].is_coarser && need == Need::kOptional) return false;
  const bool changed =
      record.is_live_node() && offer(record, {id, toward_node_[candidate], squared_norm_}, need);
  candidates_[candidate].leads_to_node |= changed;
  return changed;
}

void Linker::link_from_nearest(MutableRecord nearest, Id id) {
  offer_back(nearest, by_distance_.front().tag(), id, Need::kAbsolute);
}

// The search is not repeated under the locks. At worst a neighbour's list has changed since, and
// delta pruning works on the list as it finds it.
void Linker::add_back_edges(Id id) {
  RecordStore& store = index_.store();
  const size_t max_degree = index_.shape().max_degree;
  std::vector<Id> ids;
  for (const uint32_t candidate : chosen_) {
    if (!candidates_[candidate].leads_to_node) ids.push_back(candidates_[candidate].id);
  }
  std::ranges::sort(ids);
  store.edit_neighbors(ids, [&](MutableRecord record) {
    // Each edge taken costs a page write. The last ones chosen are not worth an eviction as well.
    const size_t edge = std::ranges::find(neighbors_, record.id()) - neighbors_.begin();
    return (record.degree() < max_degree || edge < max_degree * 5 / 8) &&
           offer_back(record, chosen_[edge], id, Need::kOptional);
  });

  // Where norms or densities are uneven, a node's nearest neighbours may be everybody's, and have
  // no edge to spare. It then goes down its list until enough nodes lead to it.
  const size_t wanted = wanted_edges(index_.shape());
  size_t edges = std::ranges::count(candidates_, true, &Candidate::leads_to_node);
  size_t near_edges = 0;
  for (const Ranked near : by_distance_) {
    const Candidate& candidate = candidates_[near.tag()];
    if (near_edges >= wanted / 2 && edges >= wanted) break;
    if (!candidate.leads_to_node) {
      store.edit_neighbors({&candidate.id, 1}, [&](MutableRecord record) {
        return offer_back(record, near.tag(), id, Need::kStrong);
      });
      edges += candidate.leads_to_node ? 1 : 0;
    }
    near_edges += candidate.leads_to_node ? 1 : 0;
  }
}

void Linker::relink(Id id, size_t beam_width) {
  RecordStore& store = index_.store();
  RecordBuffer buffer(index_.shape());
  const Record node = buffer.assign(store.read(id).record);
  if (!node.is_live_node()) return;
  simd::Aligned<float> point(index_.shape().dims);
  index_.codec().decode(node, point.data());
  search(node, point.data(), beam_width, Goal::kNeighbors);
  if (!has_candidates()) return;
  // A coarse record among finer ones is linked by those, which know better where it may be.
  size_t finer = 0;
  for (const Candidate& candidate : candidates_) finer += candidate.is_finer ? 1 : 0;
  if (2 * finer > candidates_.size()) return;

  prune_candidates(by_distance_.front().tag());
  store.edit(id, [&](MutableRecord record) {
    bool changed = false;
    for (size_t i = 0; i < chosen_.size() && record.is_live_node(); ++i) {
      const NewEdge edge{neighbors_[i], from_node_[chosen_offsets_[i]],
                         candidates_[chosen_[i]].squared_norm};
      changed |= offer(record, edge, Need::kOptional);
    }
    return changed;
  });
  add_back_edges(id);
}

// The nodes that were nearest an early one are far from it once the index has grown, and a search
// for it no longer passes them. Later nodes make up for that only if they choose it. Ids tell age
// well enough, so each node is looked at whenever the ids have grown fourfold.
void Linker::revisit_old_nodes(Id newest) {
  for (Id id = newest; id % kGrowthPerVisit == 0 && id > 0;) {
    id /= kGrowthPerVisit;
    if (is_left_behind(id, newest / 2)) relink(id, beam_width_);
  }
}

// Whether young nodes have gathered around the node's neighbours, but not around itself.
bool Linker::is_left_behind(Id id, Id first_young) {
  RecordStore& store = index_.store();
  const auto young_edges = [&](Record node) {
    size_t count = 0;
    for (size_t i = 0; i < node.degree(); ++i) count += node.target(i) >= first_young ? 1 : 0;
    return count;
  };
  constexpr size_t kNeighbors = 4;
  TopK<Ranked> nearest(kNeighbors);
  size_t own = 0;
  {
    const LockedRecord node = store.read(id);
    if (!node->is_live_node() || node->degree() < kNeighbors) return false;
    own = young_edges(node.record);
    for (size_t i = 0; i < node->degree(); ++i) {
      nearest.offer(Ranked(node->length(i), node->target(i)));
    }
  }
  if (3 * own >= index_.shape().max_degree) return false;
  size_t around = 0;
  for (const Ranked edge : nearest.unordered()) {
    store.check_reference(edge.tag(), id);
    around += young_edges(store.read(edge.tag()).record);
  }
  // The neighbours may be hubs, which take few new edges, so half as many each will do.
  return around >= (own / 2 + 1) * kNeighbors;
}

}  // namespace pgdisk
