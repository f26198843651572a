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
    float reach = 0;

    bool operator<(const Node& other) const { return score < other.score; }
  };

  void clear();
  // For a search that wants so many rows, so that typical_error() is theirs.
  void keep_at_least(size_t count);
  // The record must be the last one scored.
  void observe(Record node, float score, const EdgeEstimates& edges, const Scorer& scorer) {
    ++arrivals_;
    if (score < nodes_.bound().score) add(node, score, edges, scorer);
  }

  // The few that remoteness() goes by.
  std::vector<Node> very_nearest() const { return very_nearest_.sorted(); }

  // How many times farther the point is from these nodes than their own near neighbours are, or 0
  // if that is below kLeastRemote. A remote point lies outside the data, or else the search is
  // caught in one cluster and has missed another. Nothing near these nodes can tell which.
  float remoteness() const;

  // The standard error that their estimates have come down to, or 0 if none had any.
  float typical_error(const Frontier& frontier) const;
  // The most that the direction of one of their edges can add to its target's score.
  float typical_reach() const;

  // If few edges led to the nodes that were found, then none led to some others as near. This
  // estimates their share.
  float unsighted_share(const Frontier& frontier) const;

  // These two tell an insert whether to search on.
  bool are_rarely_sighted(const Frontier& frontier) const;
  // On easy data, nodes turn up nearly in order. On hard data near ones still do as a search ends.
  bool has_late_arrivals() const;

 private:
  void add(Record record, float score, const EdgeEstimates& edges, const Scorer& scorer);

  TopK<Node> nodes_;
  TopK<Node> very_nearest_;
  uint32_t arrivals_ = 0;
};

}  // namespace pgdisk
