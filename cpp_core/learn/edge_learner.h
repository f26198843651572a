// Gives nodes edges to those that queries find together with them (OOD-DiskANN).
#pragma once

#include <span>
#include <vector>

#include "layout/index.h"
#include "learn/in_degrees.h"
#include "learn/results.h"

namespace pgdisk {

class EdgeLearner {
 public:
  // Sweeps the records.
  EdgeLearner(Index& index, size_t memory_bytes);

  // It takes the shared writers' lock for a few nodes at a time, and each write leaves a valid
  // index. Edges that were learned before stay so where there is room for both.
  void link(const Results& results);

 private:
  // Positions in the results, each after its node in the high half.
  using Places = std::span<const uint64_t>;

  void link_nodes(const Results& results, Places places);
  std::vector<Id> choose_targets(const Results& results, Places of_node);
  void plan(MutableRecord node, std::span<const Id> targets);
  bool add_edge(MutableRecord node, Id target);
  size_t choose_place(Record node) const;

  Index& index_;
  InDegrees in_degrees_;
  size_t most_learned_;
  simd::Aligned<float> point_;  // of the node being planned
  simd::Aligned<float> difference_;
  Offsets toward_node_;
  Offsets from_node_;
};

}  // namespace pgdisk
