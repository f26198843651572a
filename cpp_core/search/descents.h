// Looks into other clusters, for a search that may be caught in one.
//
// A cluster's entry point may score far worse than its best rows, so a best-first search never
// reads it. A descent starts from such a lead whatever its score, and follows the best short edge
// for as long as that gets nearer. Whatever it finds below the search's bound, the search pursues.
#pragma once

#include <optional>
#include <vector>

#include "graph/scorer.h"
#include "search/frontier.h"

namespace pgdisk {

class Descents {
 public:
  // The next node of a descent, and the score that it must beat for the descent to go on.
  struct Step {
    Id id;
    float previous_score;
  };

  void clear();
  size_t started() const { return started_; }

  void add_entry_point(Ranked entry);
  // The node's long edges become leads. `distance` is its own from the point.
  void add_long_edges(Record node, const EdgeEstimates& edges, float distance);

  // Starts up to `count` more, from the best leads. False if there is none left.
  bool start(size_t count, const Frontier& frontier);

  // Claims the next node to read.
  std::optional<Step> claim_next(Frontier& frontier);
  void go_on_from(Record node, float score, const EdgeEstimates& edges, float distance);

 private:
  // Min-heaps. They take turns, since most long edges lead back to the cluster already searched.
  std::vector<Ranked> entry_points_;
  std::vector<Ranked> long_edges_;
  std::vector<Step> steps_;
  size_t started_ = 0;
};

}  // namespace pgdisk
