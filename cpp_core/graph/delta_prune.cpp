#include "graph/delta_prune.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace pgdisk {
namespace {

// As Pruner defines it.
float occlusion_between(float near, float far, float cosine) {
  const float between = near * near + far * far - 2 * near * far * cosine;
  return between > 0 ? far * far / between : kInfinity;
}

}  // namespace

DeltaPruner::DeltaPruner(const Shape& shape, float alpha)
    : alpha_(alpha), cosines_(shape.max_degree), decoded_(shape.dims), directions_(shape.dims) {}

bool DeltaPruner::offer(const Codec& codec, MutableRecord node, const NewEdge& edge) {
  if (node.find_edge(edge.target) < node.degree()) return false;
  const size_t place = choose_place(codec, node, edge, true);
  if (place == kRefused) return false;
  codec.set_edge(node, place, edge.target, edge.offset, edge.target_squared_norm);
  return true;
}

void DeltaPruner::force(const Codec& codec, MutableRecord node, const NewEdge& edge) {
  size_t place = node.find_edge(edge.target);
  if (place == node.degree()) place = choose_place(codec, node, edge, false);
  codec.set_edge(node, place, edge.target, edge.offset, edge.target_squared_norm);
}

size_t DeltaPruner::choose_place(const Codec& codec, Record node, const NewEdge& edge,
                                 bool may_refuse) {
  if (node.degree() < node.shape().max_degree) return node.degree();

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
    } else if (node.target(i) != node.header().successor) {
      const float by_new = occlusion_between(length, other, cosines_[i]);
      if (by_new > worst) {
        worst = by_new;
        victim = i;
      }
    }
  }

  // A node's very nearest neighbours are worth an edge even if occluded. Others must pass a
  // stricter test than in a build, since each one costs a page write and an eviction.
  const bool must_pass = may_refuse && shorter >= node.degree() / 4;
  if (must_pass && own > (victim == kRefused ? 1 : std::sqrt(alpha_))) return kRefused;
  return victim != kRefused ? victim : most_occluded(codec, node);
}

// Evicting the longest edge instead would cut off outliers and distant clusters.
size_t DeltaPruner::most_occluded(const Codec& codec, Record node) {
  float worst = 0;
  const size_t spared = node.find_edge(node.header().successor);
  size_t victim = spared == 0 ? 1 : 0;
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
      if (far == near || far == spared || node.length(far) < node.length(near)) continue;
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
