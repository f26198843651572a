// The nearest nodes that a search has found, and the signs in them that it has missed nearer ones.
#pragma once

#include <cstdint>
#include <vector>

#include "base/top_k.h"
#include "graph/scorer.h"
#include "search/frontier.h"

namespace pgdisk {

class NearestNodes {
 public:
  // Below this remoteness, a point lies among the nodes as they lie among one another.
  static constexpr float kLeastRemote = 1.5F;

  struct Node {
    float score = kInfinity;
    Id id = kNoId;
    uint32_t arrival = 0;
    float remoteness = 0;

    bool operator<(const Node& other) const { return score < other.score; }
  };

  void clear();
  // The record must be the last one scored.
  void observe(Record node, float score, const Scorer& scorer) {
    ++arrivals_;
    if (score < nodes_.bound().score) add(node, score, scorer);
  }

  // The few that remoteness() goes by.
  std::vector<Node> very_nearest() const { return very_nearest_.sorted(); }

  // How many times farther the point is from these nodes than their own near neighbours are, or 0
  // if that is below kLeastRemote. A remote point lies outside the data, or else the search is
  // caught in one cluster and has missed another. Nothing near these nodes can tell which.
  float remoteness() const;

  // If few edges led to the nodes that were found, then none led to some others as near.
  bool are_rarely_sighted(const Frontier& frontier) const;

  // On easy data, nodes turn up nearly in order. On hard data near ones still do as a search ends.
  bool has_late_arrivals() const;

 private:
  void add(Record node, float score, const Scorer& scorer);

  TopK<Node> nodes_;
  TopK<Node> very_nearest_;
  uint32_t arrivals_ = 0;
};

}  // namespace pgdisk
