// Finds the live nodes that have too few edges, to them or from them, among one range of ids.
//
// Repair replaces the edges that a node loses, but cannot tell which nodes lose the edges that led
// to them. Without those a row is still on the ring, yet no search finds it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "layout/record.h"

namespace pgdisk {

class WeakNodes {
 public:
  // Takes a byte for each id of the range, which at first starts at 0.
  explicit WeakNodes(size_t size) : counts_(size) {}

  size_t size() const { return counts_.size(); }
  void reset(Id first) {
    first_ = first;
    std::ranges::fill(counts_, Count{});
  }

  // Must see every live node of the index.
  void count_edges(Record node) {
    float total = 0;
    for (size_t i = 0; i < node.degree(); ++i) total += node.length(i);
    // Edges among a few near-copies do not help a search to find the first of them.
    const float least_length = total / static_cast<float>(kShortEdgeRatio * node.degree() + 1);
    for (size_t i = 0; i < node.degree(); ++i) {
      Count* count = count_of(node.target(i));
      if (count != nullptr && count->edges < kMostCounted && node.length(i) >= least_length) {
        ++count->edges;
      }
    }
    if (Count* own = count_of(node.id())) {
      own->is_node = true;
      own->is_bare = 2 * node.degree() < node.shape().max_degree;
    }
  }

  bool is_weak(Id id, size_t least_edges) const {
    const Count count = counts_[id - first_];
    return count.is_node && (count.is_bare || count.edges < least_edges);
  }

 private:
  static constexpr size_t kShortEdgeRatio = 4;
  static constexpr uint8_t kMostCounted = 63;

  struct Count {
    uint8_t edges : 6;
    bool is_node : 1;
    bool is_bare : 1;
  };

  Count* count_of(Id id) { return id - first_ < counts_.size() ? &counts_[id - first_] : nullptr; }

  Id first_ = 0;
  std::vector<Count> counts_;
};

}  // namespace pgdisk
