#include "search/nearest_nodes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace pgdisk {
namespace {

constexpr size_t kNearest = 20;
constexpr size_t kMostNearest = 128;
constexpr size_t kVeryNearest = 8;
// A node's near neighbours end at this many edges, which is about what fills a search's pool.
constexpr size_t kNearEdges = 8;

float remoteness_from(Record node, float distance) {
  const size_t near_edges = std::clamp<size_t>(node.degree() / 2, 1, kNearEdges);
  const float limit = distance / NearestNodes::kLeastRemote;
  size_t count = 0;
  for (size_t i = 0; i < node.degree(); ++i) count += node.length(i) < limit ? 1 : 0;
  if (count < near_edges) return 0;

  TopK<float> shortest(near_edges);
  for (size_t i = 0; i < node.degree(); ++i) shortest.offer(node.length(i));
  return distance / shortest.bound();
}

// The root of the mean square, without the zeros.
template <class Measure>
float mean_of_known(std::span<const NearestNodes::Node> nodes, Measure measure) {
  double sum = 0;
  int count = 0;
  for (const NearestNodes::Node& node : nodes) {
    const double value = measure(node);
    sum += value * value;
    count += value > 0 ? 1 : 0;
  }
  return static_cast<float>(std::sqrt(sum / std::max(count, 1)));
}

}  // namespace

void NearestNodes::clear() {
  nodes_.reset(kNearest);
  very_nearest_.reset(kVeryNearest);
  arrivals_ = 0;
}

void NearestNodes::keep_at_least(size_t count) { nodes_.raise_k(std::min(count, kMostNearest)); }

void NearestNodes::add(Record record, float score, const EdgeEstimates& edges,
                       const Scorer& scorer) {
  Node node{score, record.id(), arrivals_};
  nodes_.offer(node);
  if (!(node < very_nearest_.bound())) return;
  node.remoteness = remoteness_from(record, scorer.distance(record));
  if (!edges.errors.empty()) {
    node.reach =
        std::reduce(edges.errors.begin(), edges.errors.end()) /
        (static_cast<float>(edges.errors.size()) * record.shape().codebook().cosine_error());
  }
  very_nearest_.offer(node);
}

float NearestNodes::typical_error(const Frontier& frontier) const {
  return mean_of_known(nodes_.unordered(),
                       [&](const Node& node) { return frontier.error_of(node.id); });
}

float NearestNodes::typical_reach() const {
  return mean_of_known(very_nearest_.unordered(), [](const Node& node) { return node.reach; });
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
float NearestNodes::unsighted_share(const Frontier& frontier) const {
  if (nodes_.unordered().size() < kNearest) return 0;
  float missed = 0;
  float counted = 0;
  for (const Node& node : nodes_.unordered()) {
    // None means that it was an entry point or a page-mate, or that the frontier lost count.
    const size_t sightings = std::min<size_t>(frontier.sightings(node.id), 30);
    missed += sightings > 0 ? 1 / static_cast<float>(1 << sightings) : 0;
    counted += sightings > 0 ? 1 : 0;
  }
  const float missed_by_half = missed / std::max(counted, 1.0F);
  return missed_by_half * missed_by_half;
}

bool NearestNodes::are_rarely_sighted(const Frontier& frontier) const {
  constexpr float kMostUnsighted = 0.0196F;
  return unsighted_share(frontier) > kMostUnsighted;
}

bool NearestNodes::has_late_arrivals() const {
  const auto is_late = [&](const Node& node) { return node.arrival > arrivals_ * 3 / 5; };
  if (!nodes_.is_full()) return false;
  const std::vector<Node> nodes = nodes_.sorted();
  return std::ranges::count_if(std::span(nodes).first(kNearest / 2), is_late) > 1;
}

}  // namespace pgdisk
