// The nodes in their final order, cut into small clusters. Until the index is written, a node is
// known by its number in that order.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "build/build_context.h"
#include "build/packed_offsets.h"
#include "layout/directory.h"

namespace pgdisk {

struct ClusterExtent {
  uint64_t packed_position;
  uint32_t first_node;
  uint32_t size;
};

// The nodes of one key, which follow one another. If they are so few that each can have an edge to
// every other, they are in no cluster.
struct GraphExtent {
  CoreKey key;
  uint32_t first_node;
  uint32_t node_count;
  uint32_t first_cluster;
  uint32_t cluster_count;
  uint64_t packed_bytes;

  uint32_t end_node() const { return first_node + node_count; }
  uint32_t end_cluster() const { return first_cluster + cluster_count; }
};

// Where one of a key's chains of rows outside the graph begins.
struct ChainStart {
  CoreRow place;  // in the directory
  uint64_t list;
};

// Where the point's key and kind lie in the directory. Points are first sorted by this.
inline CoreRow place_of(Record point) {
  return Directory::place_of(point.key(), link_to(point.kind()));
}

struct Clusters {
  explicit Clusters(SpoolSpace& space)
      : points(space),
        new_nodes(space),
        extents(space),
        centroids(space),
        packed_members(space),
        graphs(space),
        chain_starts(space) {}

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

  void add_point(MutableRecord point) {
    const size_t stride = Points::stride_for(point.shape());
    const auto number = static_cast<uint32_t>(points.size() / stride);
    if (admit) admit(point);
    if (!is_linked(point)) new_nodes.append(&number, sizeof number);
    points.append(point.bytes(), stride);
  }

  // The nodes and clusters that come next are this key's, unless they continue those before.
  void turn_to_key(CoreKey key) {
    if (key != open_graph.key) close_graph();
    open_graph.key = key;
  }
  void close_graph() {
    open_graph.node_count = node_count - open_graph.first_node;
    open_graph.cluster_count = count() - open_graph.first_cluster;
    if (open_graph.node_count > 0) graphs.append(&open_graph, sizeof open_graph);
    open_graph = {.key = 0,
                  .first_node = node_count,
                  .node_count = 0,
                  .first_cluster = count(),
                  .cluster_count = 0,
                  .packed_bytes = 0};
  }

  // If set, it sees each point once its place in the order is known, and may give it an id.
  std::function<void(MutableRecord)> admit;

  uint32_t node_count = 0;
  GraphExtent open_graph{};
  Spool points;
  Spool new_nodes;  // the numbers of those that are not linked
  Spool extents;
  Spool centroids;
  Spool packed_members;  // each cluster's offsets from its members to its centroid
  Spool graphs;
  Spool chain_starts;
};

}  // namespace pgdisk
