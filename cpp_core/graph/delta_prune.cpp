#include "graph/delta_prune.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace pgdisk {
namespace {

// An edge can be spared if at least so many lead to its target, itself included.
constexpr size_t kEnoughEdges = 4;

// As Pruner defines it.
float occlusion_between(float near, float far, float cosine) {
  const float between = near * near + far * far - 2 * near * far * cosine;
  return between > 0 ? far * far / between : kInfinity;
}

// Occlusion only says that another edge points the same way, not that the target can be reached
// from there. By that test, the rows that few nodes are near would lose every edge. So the victim
// is among the edges that can be spared: a long one, to a node that many others lead to.
std::optional<size_t> choose_victim(Record node, Need need, DeltaPruner::KnownEdges known_edges) {
  std::optional<size_t> victim;
  std::pair<size_t, double> worst;
  for (size_t i = 0; i < node.degree(); ++i) {
    if (node.is_edge_pinned(i)) continue;
    const size_t edges = std::max<size_t>(known_edges(node.target(i)), 1);
    const double square = double{node.length(i)} * node.length(i);
    const std::pair rank(std::min(edges, kEnoughEdges),
                         static_cast<double>(edges) * square * square);
    if (victim && rank <= worst) continue;
    victim = i;
    worst = rank;
  }
  return worst.first == kEnoughEdges || need == Need::kAbsolute ? victim : std::nullopt;
}

}  // namespace

DeltaPruner::Outcome DeltaPruner::offer(const Codec& codec, MutableRecord node, const NewEdge& edge,
                                        Need need, KnownEdges known_edges) {
  constexpr Outcome kRefused{false, kNoId};
  if (node.find_edge(edge.target) < node.degree()) return kRefused;
  size_t place = node.degree();
  Id evicted = kNoId;
  if (place == node.shape().max_degree) {
    if (need == Need::kOptional) {
      // The test is stricter than in a build, since the edge costs a page write and an eviction.
      const Occlusion occlusion = occlusion_of(codec, node, edge.offset);
      if (occlusion.own > (occlusion.occludes_other ? std::sqrt(alpha_) : 1)) return kRefused;
    }
    const std::optional<size_t> victim = choose_victim(node, need, known_edges);
    if (!victim) return kRefused;
    place = *victim;
    evicted = node.target(place);
  }
  codec.set_edge(node, place, edge.target, edge.offset, edge.target_squared_norm);
  return {true, evicted};
}

bool DeltaPruner::is_redundant(const Codec& codec, Record node, Offset edge) {
  return node.degree() > 0 && occlusion_of(codec, node, edge).own > alpha_;
}

DeltaPruner::Occlusion DeltaPruner::occlusion_of(const Codec& codec, Record node, Offset edge) {
  codec.estimate_cosines(node, edge.direction, cosines_.data());
  Occlusion result{0, false};
  size_t shorter = 0;
  for (size_t i = 0; i < node.degree(); ++i) {
    const float other = node.length(i);
    if (other <= edge.length) {
      ++shorter;
      result.own = std::max(result.own, occlusion_between(other, edge.length, cosines_[i]));
    } else if (occlusion_between(edge.length, other, cosines_[i]) > 1) {
      result.occludes_other = true;
    }
  }
  if (4 * shorter < node.shape().max_degree) result.own = 0;
  return result;
}

}  // namespace pgdisk
