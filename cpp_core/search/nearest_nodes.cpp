#include "search/nearest_nodes.h"

#include <algorithm>
#include <cmath>

namespace pgdisk {
namespace {

constexpr size_t kVeryNearest = 8;
// A node's near neighbours end at this many edges, which is about what fills a search's pool.
constexpr size_t kNearEdges = 8;

float remoteness_from(Record node, float distance) {
  const size_t near_edges = std::clamp<size_t>(node.degree() / 2, 1, kNearEdges);
  const float limit = distance / NearestNodes::kLeastRemote;
  size_t count = 0;
  for (size_t i = 0; i < node.degree(); ++i) count += node.length(i) < limit ? 1 : 0;
  if (count < near_edges) return 0;

  std::array<Ranked, kNearEdges> shortest;
  shortest.fill(Ranked(INT64_MAX));
  for (size_t i = 0; i < node.degree(); ++i) {
    if (const Ranked edge(node.length(i), 0); edge < shortest.back()) insert_sorted(shortest, edge);
  }
  return distance / shortest[near_edges - 1].value();
}

}  // namespace

void NearestNodes::add(Record node, float score, const Scorer& scorer) {
  size_ += size_ < nodes_.size() ? 1 : 0;
  size_t at = size_ - 1;
  for (; at > 0 && score < nodes_[at - 1].score; --at) nodes_[at] = nodes_[at - 1];
  nodes_[at] = {score, node.id(), arrivals_,
                at < kVeryNearest ? remoteness_from(node, scorer.distance(node)) : 0};
}

std::span<const NearestNodes::Node> NearestNodes::very_nearest() const {
  return std::span(nodes_).first(std::min<size_t>(size_, kVeryNearest));
}

float NearestNodes::remoteness() const {
  std::array<float, kVeryNearest> each{};
  std::ranges::transform(very_nearest(), each.begin(), &Node::remoteness);
  const float of_nearest = each.front();
  std::ranges::nth_element(each, each.begin() + kVeryNearest / 2);
  return std::max(of_nearest, each[kVeryNearest / 2]);
}

// Had the search expanded only half of its nodes, it would have missed a node that it sighted s
// times with a chance of 2^-s. The whole search misses about the square of that share.
bool NearestNodes::are_rarely_sighted(const Frontier& frontier) const {
  constexpr float kMostMissedByHalf = 0.14F;
  float missed = 0;
  float counted = 0;
  for (const Node& node : std::span(nodes_).first(size_)) {
    // None means that it was an entry point or a page-mate, or that the frontier lost count.
    const auto sightings = static_cast<float>(frontier.sightings(node.id));
    missed += sightings > 0 ? std::exp2(-sightings) : 0;
    counted += sightings > 0 ? 1 : 0;
  }
  return size_ == nodes_.size() && missed > kMostMissedByHalf * counted;
}

bool NearestNodes::has_late_arrivals() const {
  const auto is_late = [&](const Node& node) { return node.arrival > arrivals_ * 3 / 5; };
  return size_ == nodes_.size() &&
         std::ranges::count_if(std::span(nodes_).first(nodes_.size() / 2), is_late) > 1;
}

}  // namespace pgdisk
