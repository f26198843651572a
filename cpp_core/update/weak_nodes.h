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

  // Must see every live node of the index. `lost` is how many of its edges led to dead ones.
  void count_edges(Record node, size_t lost = 0) {
    float total = 0;
    for (size_t i = 0; i < node.degree(); ++i) total += node.length(i);
    const float least_long = total / static_cast<float>(kShortEdgeRatio * node.degree() + 1);
    for (size_t i = 0; i < node.degree(); ++i) {
      Count* count = count_of(node.target(i));
      if (count == nullptr) continue;
      if (count->edges < kMostCounted) ++count->edges;
      if (count->long_edges < kMostCounted && node.length(i) >= least_long) ++count->long_edges;
    }
    if (Count* own = count_of(node.id())) {
      const size_t max_degree = node.shape().max_degree;
      own->state = 3 * lost >= max_degree ? State::kLostManyEdges : State::kNode;
      if (2 * node.degree() < max_degree) own->state = State::kHasFewEdges;
    }
  }

  // `least_edges` is at most 7.
  bool is_weak(Id id, size_t least_edges) const {
    const Count count = counts_[id - first_];
    // The last versions of an often updated row lead to one another, while the edges from outside
    // led to the first versions, which are dead.
    if (count.state == State::kLostManyEdges) return count.long_edges < least_edges;
    return count.state == State::kHasFewEdges ||
           (count.state == State::kNode && count.edges < least_edges);
  }

 private:
  // An edge this much shorter than its node's mean leads to a near-duplicate.
  static constexpr size_t kShortEdgeRatio = 4;
  static constexpr uint8_t kMostCounted = 7;

  enum class State : uint8_t { kNoNode, kNode, kLostManyEdges, kHasFewEdges };
  struct Count {
    uint8_t edges : 3;
    uint8_t long_edges : 3;
    State state : 2;
  };

  Count* count_of(Id id) { return id - first_ < counts_.size() ? &counts_[id - first_] : nullptr; }

  Id first_ = 0;
  std::vector<Count> counts_;
};

}  // namespace pgdisk
