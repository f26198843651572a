// The nodes in their final order, cut into small clusters. Until the index is written, a node is
// known by its number in that order.
#pragma once

#include <cstdint>
#include <vector>

#include "build/panel.h"
#include "build/workshop.h"

namespace pgdisk {

struct ClusterExtent {
  uint64_t panel_offset;
  uint32_t first_node;
  uint32_t size;
};

struct Clusters {
  explicit Clusters(SpoolSpace& space)
      : points(space), extents(space), centroids(space), panels(space) {}

  uint32_t count() const { return extents.size() / sizeof(ClusterExtent); }
  ClusterExtent extent(uint32_t cluster) const {
    ClusterExtent result{};
    extents.read(uint64_t{cluster} * sizeof result, &result, sizeof result);
    return result;
  }
  void load_centroids(uint32_t first, size_t count, size_t dims, simd::Aligned<float>& out) const {
    out.resize(count * dims);
    centroids.read(first * dims * sizeof(float), out.data(), out.size() * sizeof(float));
  }

  uint32_t node_count = 0;
  Spool points;
  Spool extents;
  Spool centroids;
  Spool panels;  // each cluster's offsets from its members to its centroid
};

}  // namespace pgdisk
