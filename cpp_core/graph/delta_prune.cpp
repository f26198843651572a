#include "graph/delta_prune.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace pgdisk {
namespace {

// An edge can be spared if at least so many lead to its target, itself included.
constexpr size_t kEnoughEdges = 4;

// As Pruner defines it.
float occlusion_between(float near, float far, float cosine) {
  const float between = near * near + far * far - 2 * near * far * cosine;
  return between > 0 ? far * far / between : kInfinity;
}

}  // namespace

DeltaPruner::DeltaPruner(const Shape& shape, float alpha)
    : alpha_(alpha),
      is_spare_(shape.max_degree),
      cosines_(shape.max_degree),
      decoded_(shape.dims),
      directions_(shape.dims) {}

DeltaPruner::Outcome DeltaPruner::offer(const Codec& codec, MutableRecord node, const NewEdge& edge,
                                        Need need, KnownEdges known_edges) {
  if (node.find_edge(edge.target) < node.degree()) return {false, kNoId};
  size_t place = node.degree();
  Id evicted = kNoId;
  if (place == node.shape().max_degree) {
    if (!mark_spare_edges(node, need, known_edges)) return {false, kNoId};
    place = choose_victim(codec, node, edge, need);
    if (place == kRefused) return {false, kNoId};
    evicted = node.target(place);
  }
  codec.set_edge(node, place, edge.target, edge.offset, edge.target_squared_norm);
  return {true, evicted};
}

// Occlusion only says that some other edge points the same way, not that the target can be reached
// from there. By that test alone, the rows that few nodes are near would lose every edge.
bool DeltaPruner::mark_spare_edges(Record node, Need need, KnownEdges known_edges) {
  uint8_t most = 0;
  for (size_t i = 0; i < node.degree(); ++i) {
    const Id target = node.target(i);
    const bool is_on_ring = target == node.header().successor;
    is_spare_[i] = is_on_ring ? 0 : std::clamp<size_t>(known_edges(target), 1, kEnoughEdges);
    most = std::max(most, is_spare_[i]);
  }
  for (size_t i = 0; i < node.degree(); ++i) is_spare_[i] = is_spare_[i] == most ? 1 : 0;
  return most == kEnoughEdges || need == Need::kAbsolute;
}

size_t DeltaPruner::choose_victim(const Codec& codec, Record node, const NewEdge& edge, Need need) {
  codec.estimate_cosines(node, edge.offset.direction, cosines_.data());
  const float length = edge.offset.length;
  size_t shorter = 0;
  float own = 0;  // the new edge's occlusion by shorter ones
  float worst = 1;
  size_t victim = kRefused;  // the longer edge that the new one occludes most
  for (size_t i = 0; i < node.degree(); ++i) {
    const float other = node.length(i);
    if (other <= length) {
      ++shorter;
      own = std::max(own, occlusion_between(other, length, cosines_[i]));
    } else if (is_spare_[i] != 0) {
      const float by_new = occlusion_between(length, other, cosines_[i]);
      if (by_new > worst) {
        worst = by_new;
        victim = i;
      }
    }
  }

  // A node's very nearest neighbours are worth an edge even if occluded. Others must pass a
  // stricter test than in a build, since each one costs a page write and an eviction.
  const bool must_pass = need == Need::kOptional && shorter >= node.degree() / 4;
  if (must_pass && own > (victim == kRefused ? 1 : std::sqrt(alpha_))) return kRefused;
  return victim != kRefused ? victim : most_occluded(codec, node);
}

// Evicting the longest edge instead would cut off outliers and distant clusters.
size_t DeltaPruner::most_occluded(const Codec& codec, Record node) {
  float worst = 0;
  size_t victim = std::ranges::find(is_spare_, 1) - is_spare_.begin();
  // Each costs a scan, and the shortest edges do most of the occluding.
  std::array<Ranked, 8> shortest;
  shortest.fill(Ranked(INT64_MAX));
  for (size_t i = 0; i < node.degree(); ++i) {
    if (const Ranked edge(node.length(i), i); edge < shortest.back()) insert_sorted(shortest, edge);
  }
  for (const Ranked edge : std::span(shortest).first(std::min(shortest.size(), node.degree()))) {
    const size_t near = edge.tag();
    directions_.clear();
    const float squared_norm = codec.codebook().decode(node.code(near), decoded_.data());
    codec.estimate_cosines(node, directions_.add(decoded_.data(), squared_norm).direction,
                           cosines_.data());
    // A decoded direction sees others at too wide an angle, by as much as it overrates its own.
    const float correction = cosines_[near];
    for (size_t far = 0; far < node.degree(); ++far) {
      if (far == near || is_spare_[far] == 0 || node.length(far) < node.length(near)) continue;
      const float found =
          occlusion_between(node.length(near), node.length(far), cosines_[far] * correction);
      if (found > worst) {
        worst = found;
        victim = far;
      }
    }
  }
  return victim;
}

}  // namespace pgdisk
