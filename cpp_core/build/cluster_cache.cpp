#include "build/cluster_cache.h"

namespace pgdisk {

size_t ClusterCache::bytes_for(size_t members) const {
  const size_t dims = build_.codec.dims();
  return members * Points::stride_for(build_.shape()) + PackedOffsets::byte_count(members, dims) +
         dims * sizeof(float);
}

size_t ClusterCache::byte_count(uint32_t number) const {
  const auto found = by_number_.find(number);
  return bytes_for(found != by_number_.end() ? found->second->cluster->points.size()
                                             : clusters_.extent(number).size);
}

std::shared_ptr<const LoadedCluster> ClusterCache::fetch(uint32_t number) {
  if (const auto found = by_number_.find(number); found != by_number_.end()) {
    entries_.splice(entries_.end(), entries_, found->second);
  } else {
    build_.yield();
    const ClusterExtent extent = clusters_.extent(number);
    bytes_ += bytes_for(extent.size);
    make_room();
    by_number_[number] = entries_.insert(entries_.end(), {number, load(number, extent)});
  }
  return entries_.back().cluster;
}

// If the oldest is still held, so are nearly all the others.
void ClusterCache::make_room() {
  while (bytes_ > most_bytes_ && !entries_.empty() && entries_.front().cluster.use_count() == 1) {
    bytes_ -= bytes_for(entries_.front().cluster->points.size());
    by_number_.erase(entries_.front().number);
    entries_.pop_front();
  }
}

std::shared_ptr<const LoadedCluster> ClusterCache::load(uint32_t number,
                                                        ClusterExtent extent) const {
  const size_t dims = build_.codec.dims();
  auto cluster = std::make_shared<LoadedCluster>(
      LoadedCluster{extent.first_node, Points(build_.shape()), {}, {}});
  cluster->points.resize(extent.size);
  cluster->points.load(clusters_.points, extent.first_node, extent.size);
  clusters_.load_centroids(number, 1, dims, cluster->centroid);
  clusters_.packed_members.read(extent.packed_position, cluster->packed.prepare(extent.size, dims),
                                PackedOffsets::byte_count(extent.size, dims));
  return cluster;
}

}  // namespace pgdisk
