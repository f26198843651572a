#include <algorithm>
#include <vector>

#include "base/top_k.h"
#include "build/stages.h"

namespace pgdisk {
namespace {

// Clusters that follow one another are near, so each group of them is packed with little error.
constexpr size_t kGroup = 256;
constexpr size_t kClustersPerTask = 64;

Offsets offsets_from(const float* origin, std::span<const float> points, size_t dims) {
  Offsets offsets(dims);
  std::vector<float> difference(dims);
  for (size_t at = 0; at < points.size(); at += dims) {
    offsets.add(difference.data(), simd::subtract(&points[at], 1, origin, dims, difference.data()));
  }
  return offsets;
}

}  // namespace

void find_shortlists(BuildContext& build, const Clusters& clusters, const GraphExtent& graph,
                     size_t length, Spool& shortlists) {
  if (graph.cluster_count == 1) return shortlists.append(&graph.first_cluster, sizeof(uint32_t));
  const size_t dims = build.codec.dims();
  const size_t batch_size = std::clamp<size_t>(
      build.working_memory() / 2 / (dims * sizeof(float) + 4 * length * sizeof(Ranked)), 1, 4096);
  simd::Aligned<float> batch;
  simd::Aligned<float> group;
  PackedOffsets packed;
  for (uint32_t first = graph.first_cluster; first < graph.end_cluster(); first += batch_size) {
    std::vector<TopK<Ranked>> nearest(std::min<size_t>(batch_size, graph.end_cluster() - first),
                                      TopK<Ranked>(length));
    clusters.load_centroids(first, nearest.size(), dims, batch);

    for (uint32_t other = graph.first_cluster; other < graph.end_cluster(); other += kGroup) {
      const size_t group_size = std::min<size_t>(kGroup, graph.end_cluster() - other);
      clusters.load_centroids(other, group_size, dims, group);
      packed.pack(offsets_from(group.data(), group, dims));
      build.run(divide_up(nearest.size(), kClustersPerTask), [&](size_t task, size_t) {
        const size_t begin = task * kClustersPerTask;
        const size_t count = std::min(kClustersPerTask, nearest.size() - begin);
        std::vector<float> distances;
        packed.distances(
            offsets_from(group.data(), std::span(batch).subspan(begin * dims, count * dims), dims),
            distances);
        for (size_t row = 0; row < count; ++row) {
          for (uint32_t i = 0; i < group_size; ++i) {
            const bool is_itself = other + i == first + begin + row;
            const float distance = is_itself ? -1 : distances[row * packed.width() + i];
            nearest[begin + row].offer(Ranked(distance, other + i));
          }
        }
      });
    }
    for (const TopK<Ranked>& each : nearest) {
      for (const Ranked cluster : each.sorted()) {
        const uint32_t number = cluster.tag();
        shortlists.append(&number, sizeof number);
      }
    }
  }
}

}  // namespace pgdisk
