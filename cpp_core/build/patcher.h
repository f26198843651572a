// FreshDiskANN's patch phase: gives stored nodes the edges that a merge's new nodes offer back.
// One thread's scratch space.
#pragma once

#include <span>
#include <vector>

#include "graph/delta_prune.h"

namespace pgdisk {

class Patcher {
 public:
  Patcher(const Shape& shape, float alpha) : pruner_(shape, alpha) {}

  // A node may spare an edge if its neighbours lead to the same target. Nodes come in cluster
  // order, so those of one task are neighbours, and all their edges are counted before any is
  // patched.
  void forget_edges() { counts_.assign(size_t{1} << kCountBits, 0); }
  void count_edges(Record node);

  // The first `vital` offers are taken in any case, and the others, nearest first, while any edge
  // can be spared. An insert is choosier, since each edge costs it a page write. False if none
  // is taken.
  bool patch(const Codec& codec, MutableRecord node, std::span<NewEdge> offers, size_t vital);

 private:
  // Ids may share a count, which then is too high by one or two.
  static constexpr int kCountBits = 14;
  uint16_t& count_of(Id id) { return counts_[id * 0x9e3779b1U >> (32 - kCountBits)]; }

  DeltaPruner pruner_;
  std::vector<uint16_t> counts_;
};

}  // namespace pgdisk
