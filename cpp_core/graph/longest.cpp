#include "graph/longest.h"

#include <cmath>

namespace pgdisk {
namespace {

// The hub's vector is zero, so an edge's length is the norm of its target's point.
size_t longest_edge(Record hub) {
  size_t longest = 0;
  for (size_t i = 1; i < hub.degree(); ++i) {
    longest = hub.length(i) > hub.length(longest) ? i : longest;
  }
  return longest;
}

}  // namespace

bool LongestVectors::is_wanted(Record hub, Record node) {
  // Without the margin, vectors of one norm would keep replacing one another.
  constexpr float kMargin = 1.01F;
  if (hub.find_edge(node.id()) < hub.degree()) return false;
  return hub.degree() < hub.shape().max_degree ||
         std::sqrt(node.header().squared_norm) * kMargin < hub.length(longest_edge(hub));
}

void LongestVectors::consider(Record node) {
  const auto norm = [&](size_t i) { return kept_[i].record().header().squared_norm; };
  if (kept_.size() < shape_.max_degree) {
    shortest_ = kept_.size();
    kept_.emplace_back(shape_);
  } else if (node.header().squared_norm >= norm(shortest_)) {
    return;
  }
  const MutableRecord copy = kept_[shortest_].record();
  copy.header().id = node.id();
  copy.copy_vector(node);
  for (size_t i = 0; i < kept_.size(); ++i) shortest_ = norm(i) > norm(shortest_) ? i : shortest_;
}

void LongestVectors::offer_to(const Codec& codec, MutableRecord hub) {
  std::vector<float> point(codec.dims());
  Offsets offsets(codec.dims());
  for (RecordBuffer& buffer : kept_) {
    const Record node = buffer.record();
    if (!is_wanted(hub, node)) continue;
    codec.decode(node, point.data());
    const float squared_norm = simd::dot(point.data(), point.data(), codec.dims());
    const size_t place = hub.degree() < shape_.max_degree ? hub.degree() : longest_edge(hub);
    codec.set_edge(hub, place, node.id(), offsets.add(point.data(), squared_norm), squared_norm);
  }
}

}  // namespace pgdisk
