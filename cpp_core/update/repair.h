// Rewrites live records so that none leads to a dead one.
#pragma once

#include <vector>

#include "base/id_table.h"
#include "graph/delta_prune.h"
#include "graph/scorer.h"
#include "layout/index.h"
#include "update/dead_set.h"
#include "update/weak_nodes.h"

namespace pgdisk {

class Repair {
 public:
  Repair(Index& index, const DeadSet& dead);

  // Mends the sweep's current records, and counts the edges planned for them.
  void mend(const Sweep& sweep, WeakNodes& weak);

 private:
  bool plan(MutableRecord record);
  void plan_edges(MutableRecord node);
  void add_edge(MutableRecord node, const NewEdge& edge);
  void find_substitutes(Record node);
  void explore(Id tombstone, size_t choices);
  bool measure(Id target, NewEdge* edge);

  Index& index_;
  const DeadSet& dead_;
  Scorer scorer_;
  DeltaPruner delta_pruner_;
  std::vector<RecordBuffer> plans_;  // one for each record of a sweep's run

  std::vector<Ranked> lost_;  // the edges of the record last planned that led to dead ones
  simd::Aligned<float> point_;
  IdTable seen_;
  std::vector<Ranked> substitutes_;
  std::vector<Ranked> further_;  // tombstones beyond the node's own neighbours
  std::vector<Ranked> ranked_;
  Offsets offset_;
};

}  // namespace pgdisk
