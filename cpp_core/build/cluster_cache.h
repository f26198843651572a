// The clusters that the first pass has in memory.
//
// Clusters that follow one another are compared with mostly the same others, and a cluster that has
// dropped out of their shortlists often returns soon. So those used last stay while there is room.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

#include "build/clusters.h"

namespace pgdisk {

struct LoadedCluster {
  uint32_t first_node;
  Points points;
  simd::Aligned<float> centroid;
  PackedOffsets packed;
};

class ClusterCache {
 public:
  // Clusters that the caller still holds are never dropped, so they alone can exceed `most_bytes`.
  ClusterCache(BuildContext& build, const Clusters& clusters, size_t most_bytes)
      : build_(build), clusters_(clusters), most_bytes_(most_bytes) {}

  // What the cluster takes in memory, whether or not it is there.
  size_t byte_count(uint32_t number) const;
  std::shared_ptr<const LoadedCluster> fetch(uint32_t number);

 private:
  struct Entry {
    uint32_t number;
    std::shared_ptr<const LoadedCluster> cluster;
  };

  size_t bytes_for(size_t members) const;
  void make_room();
  std::shared_ptr<const LoadedCluster> load(uint32_t number, ClusterExtent extent) const;

  BuildContext& build_;
  const Clusters& clusters_;
  size_t most_bytes_;
  size_t bytes_ = 0;
  std::list<Entry> entries_;  // the one used last at the end
  std::unordered_map<uint32_t, std::list<Entry>::iterator> by_number_;
};

}  // namespace pgdisk
