// Feeds NeighborFinders with runs of clusters whose shortlists fit in memory together.
#include <algorithm>
#include <unordered_map>
#include <vector>

#include "build/neighbor_finder.h"
#include "build/stages.h"

namespace pgdisk {
namespace {

constexpr size_t kShortestShortlist = 4;
constexpr size_t kLongestShortlist = 128;
constexpr size_t kNodesPerThreadAndBatch = 8192;
// An edge this much longer than a node's shortest leads past its near-duplicates.
constexpr float kFamilyGap = 1.5F;
// Bounds a task's matrix of distances.
constexpr size_t kPoolEntriesPerTask = 12800;

struct Task {
  size_t shortlist;  // its start in the batch's
  size_t length;     // 0 for a graph without clusters, whose first node is then `first_member`
  size_t first_member;
  size_t count;
  size_t first_in_batch;
};

struct Batch {
  std::unordered_map<uint32_t, std::shared_ptr<const LoadedCluster>> clusters;
  std::vector<const LoadedCluster*> shortlists;
  std::vector<Task> tasks;
  std::vector<Ranked> edges;
};

void join_all(const Task& task, size_t max_degree, Ranked* edges) {
  std::fill_n(edges, task.count * max_degree, Ranked(0, kNoId));
  for (size_t node = 0; node < task.count; ++node) {
    for (size_t i = 0; i + 1 < task.count; ++i) {
      edges[node * max_degree + i] = Ranked(0, task.first_member + (node + 1 + i) % task.count);
    }
  }
}

class FirstPass {
 public:
  FirstPass(BuildContext& build, const Clusters& clusters)
      : build_(build),
        clusters_(clusters),
        cache_(build, clusters, build.working_memory() * 3 / 4),
        shortlists_(build.spools),
        shortlist_bytes_(build.working_memory() * 2 / 5),
        graphs_(clusters.graphs) {}

  void run(Spool& edges, BackEdges& back_edges) {
    SpoolReader<GraphExtent>(clusters_.graphs).for_each([&](const GraphExtent& graph) {
      if (graph.cluster_count > 0)
        find_shortlists(build_, clusters_, graph, shortlist_length(graph), shortlists_);
    });
    std::vector<NeighborFinder> finders(build_.workers.thread_count(),
                                        NeighborFinder(build_.codec, build_.options));
    const size_t max_degree = build_.shape().max_degree;
    const auto find = [&](Batch& batch, size_t at, size_t thread) {
      const Task& task = batch.tasks[at];
      if (task.length == 0)
        return join_all(task, max_degree, &batch.edges[task.first_in_batch * max_degree]);
      finders[thread].find(std::span(batch.shortlists).subspan(task.shortlist, task.length),
                           task.first_member, task.count,
                           &batch.edges[task.first_in_batch * max_degree]);
    };
    uint32_t node = 0;
    std::vector<uint32_t> targets(max_degree);
    const auto save = [&](Batch& batch) {
      for (size_t at = 0; at < batch.edges.size(); at += max_degree, ++node) {
        const std::span<const Ranked> own(&batch.edges[at], max_degree);
        const auto leaves_family = std::ranges::find_if(
            own, [&](Ranked edge) { return edge.value() > kFamilyGap * own.front().value(); });
        for (auto edge = own.begin(); edge != own.end(); ++edge) {
          targets[edge - own.begin()] = edge->tag();
          if (edge->tag() == kNoId) continue;
          back_edges.offer(node, edge->tag(), edge->value(),
                           edge == own.begin() || edge == leaves_family);
        }
        edges.append(targets.data(), max_degree * sizeof(uint32_t));
      }
      build_.report(CORE_PHASE_FIND_NEIGHBORS, node, clusters_.node_count);
    };
    build_.pipeline(Batch(), [&](Batch& batch) { return load(batch); }, find, save);
    shortlists_.discard();
  }

 private:
  size_t shortlist_length(const GraphExtent& graph) const {
    const uint64_t bytes =
        graph.node_count * Points::stride_for(build_.shape()) + graph.packed_bytes;
    return std::min<uint64_t>(std::clamp<uint64_t>(shortlist_bytes_ / (bytes / graph.cluster_count),
                                                   kShortestShortlist, kLongestShortlist),
                              graph.cluster_count);
  }

  size_t load(Batch& batch) {
    batch.clusters.clear();
    batch.shortlists.clear();
    batch.tasks.clear();

    const size_t edge_bytes = build_.shape().max_degree * sizeof(Ranked);
    std::vector<uint32_t> shortlist;
    size_t bytes = 0;
    size_t nodes = 0;
    while (nodes < kNodesPerThreadAndBatch * build_.workers.thread_count() &&
           (next_ < graph_.end_cluster() || graphs_.next(graph_))) {
      if (graph_.cluster_count == 0) {
        batch.tasks.push_back({0, 0, graph_.first_node, graph_.node_count, nodes});
        nodes += graph_.node_count;
        bytes += graph_.node_count * edge_bytes;
        if (bytes > build_.working_memory() / 2) break;
        continue;
      }
      shortlist.resize(shortlist_length(graph_));
      shortlists_.read(shortlists_read_, shortlist.data(), shortlist.size() * sizeof(uint32_t));
      const size_t size = clusters_.extent(next_).size;
      bytes += size * edge_bytes;
      for (const uint32_t number : shortlist) {
        if (!batch.clusters.contains(number)) bytes += cache_.byte_count(number);
      }
      if (nodes > 0 && bytes > build_.working_memory() / 2) break;

      const size_t start = batch.shortlists.size();
      for (const uint32_t number : shortlist) {
        auto& cluster = batch.clusters[number];
        if (!cluster) cluster = cache_.fetch(number);
        batch.shortlists.push_back(cluster.get());
      }
      // The more nodes of a task seek edges, the more of them share each matrix product.
      const Points& members = batch.shortlists[start]->points;
      size_t seekers = 0;
      for (size_t i = 0; i < size; ++i) seekers += keeps_edges(members[i]) ? 0 : 1;
      const size_t most_in_task =
          std::min<size_t>(kPoolEntriesPerTask / build_.options.build_pool, 128);
      const size_t in_task = divide_up(size, std::max<size_t>(divide_up(seekers, most_in_task), 1));
      for (size_t first = 0; first < size; first += in_task) {
        batch.tasks.push_back(
            {start, shortlist.size(), first, std::min(in_task, size - first), nodes + first});
      }
      nodes += size;
      ++next_;
      shortlists_read_ += shortlist.size() * sizeof(uint32_t);
    }
    batch.edges.resize(nodes * build_.shape().max_degree);
    return batch.tasks.size();
  }

  BuildContext& build_;
  const Clusters& clusters_;
  ClusterCache cache_;
  Spool shortlists_;
  size_t shortlist_bytes_;  // the most for the clusters of one
  uint64_t shortlists_read_ = 0;
  SpoolReader<GraphExtent> graphs_;
  GraphExtent graph_{};
  uint32_t next_ = 0;
};

}  // namespace

void find_neighbors(BuildContext& build, const Clusters& clusters, Spool& edges,
                    BackEdges& back_edges) {
  if (clusters.node_count == 0) return;
  build.report(CORE_PHASE_FIND_NEIGHBORS, 0, clusters.node_count);
  FirstPass(build, clusters).run(edges, back_edges);
}

}  // namespace pgdisk
