// Finds a node's place in the graph: its own edges, and the edges that lead to it.
//
// The search for the node's own point serves both. A later search for that point, or for one near
// it, will expand much the same nodes, so those are where edges to the node are of use.
#pragma once

#include <span>
#include <vector>

#include "base/top_k.h"
#include "graph/delta_prune.h"
#include "graph/prune.h"
#include "graph/scorer.h"
#include "layout/index.h"
#include "search/beam_search.h"

namespace pgdisk {

// The caller must keep VACUUM from freeing records, from search() to the last change.
class Linker {
 public:
  explicit Linker(Index& index);

  // How many edges should lead to a node.
  static size_t wanted_edges(const Shape& shape);

  // A twin is another node with the same vector.
  enum class Goal : uint8_t { kTwin, kTwinOrNeighbors, kNeighbors };

  // Gathers the live nodes near `node`, whose unrounded point is `point`. If the goal is a twin and
  // the search meets one, it stops there and returns it.
  Id search(Record node, const float* point, size_t beam_width, Goal goal);
  bool has_candidates() const { return !candidates_.empty(); }
  size_t candidate_count() const { return candidates_.size(); }
  // Of the node's graph, as the search found it.
  const GraphRoot& root() const { return root_; }
  Id nearest() const { return candidates_[by_distance_.front().tag()].id; }
  // Whether the node's rounding error is large beside the distances to its neighbours.
  bool is_rounding_coarse() const;

  // Gives a new node its edges, the first of them to `successor`. Returns their targets.
  std::span<const Id> choose_edges(MutableRecord node, Id successor);
  // Gives the nearest candidate an edge to the node `id`, whatever must be evicted for it.
  void link_from_nearest(MutableRecord nearest, Id id);
  // Follows choose_edges, once the node is stored as `id`.
  void add_back_edges(Id id);

  // Gives a stored node the edges in both directions that it would get if it were new.
  void relink(Id id, size_t beam_width);
  // To be called for each new node. Relinks some old ones that the index has outgrown.
  void revisit_old_nodes(Id newest);

 private:
  struct Candidate {
    Id id;
    float squared_norm;
    bool leads_to_node;
    bool is_coarser;
    bool is_finer;
  };

  bool is_coarser(Record record) const;
  void add_candidate(Record record, Id node);
  bool is_left_behind(Id id, Id first_young);
  size_t candidate_for(Id id);
  void prune_candidates(size_t first);
  bool offer(MutableRecord record, const NewEdge& edge, Need need);
  bool offer_back(MutableRecord record, size_t candidate, Id id, Need need);

  Index& index_;
  Scorer scorer_;
  BeamSearch search_;
  TopK<float> pool_;
  Pruner pruner_;
  DeltaPruner delta_pruner_;

  size_t beam_width_ = 1;  // of the last search
  // The node's.
  GraphRoot root_{0};
  float squared_norm_ = 0;
  float error_ = 0;
  uint8_t centre_ = 0;
  std::vector<Candidate> candidates_;
  Offsets toward_node_;              // from each candidate
  std::vector<Ranked> by_distance_;  // tagged with positions in candidates_

  // The node's edges: their targets, as ids and as positions in candidates_, and their offsets.
  std::vector<Id> neighbors_;
  std::vector<uint32_t> chosen_;
  Offsets from_node_;
  std::vector<uint32_t> chosen_offsets_;  // positions in from_node_
};

}  // namespace pgdisk
