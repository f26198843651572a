// Finds and prunes the candidates of a few nodes of one cluster. One thread's scratch space.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "build/cluster_cache.h"
#include "graph/prune.h"

namespace pgdisk {

class NeighborFinder {
 public:
  NeighborFinder(const Codec& codec, const CoreOptions& options);

  // For members [first, first + count) of shortlist[0]. Writes max_degree edges for each, the
  // nearest first, as lengths tagged with targets and padded with kNoId. A member that keeps
  // its edges gets none.
  void find(std::span<const LoadedCluster* const> shortlist, size_t first, size_t count,
            Ranked* edges);

 private:
  // One cluster's part of one node's row of distances.
  struct Probe {
    uint32_t cluster;  // in the shortlist
    uint32_t start;    // in distances_
  };

  void choose_probes(size_t count);
  void measure_probes();
  void gather_candidates(size_t node, uint32_t own_number);
  void add_outsiders(std::span<const Probe> probes, uint32_t own_number);
  void add_candidate(const LoadedCluster& cluster, size_t member);
  const float* point(size_t node) const { return &points_[node * codec_.dims()]; }

  const Codec& codec_;
  size_t pool_;
  float alpha_;
  std::span<const LoadedCluster* const> shortlist_;

  std::vector<uint32_t> members_;  // those that look for edges
  simd::Aligned<float> points_;
  simd::Aligned<float> difference_;
  std::vector<std::vector<Probe>> probes_;  // by node
  std::vector<uint32_t> row_ends_;
  std::vector<float> distances_;
  std::vector<uint32_t> selected_;
  std::vector<uint8_t> has_candidate_;  // by probe
  Offsets offsets_;
  std::vector<uint32_t> candidates_;
  std::vector<Record> records_;  // theirs
  PackedOffsets centroids_;
  Pruner pruner_;
};

}  // namespace pgdisk
