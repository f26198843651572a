// One level of the build's k-means tree.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "build/build_context.h"
#include "build/packed_offsets.h"

namespace pgdisk {

class KMeans {
 public:
  static constexpr size_t kMaxClusters = 64;
  static constexpr size_t kSamplesPerCluster = 32;

  // `sample` gives positions in `points`, in random order, at least `k` of them.
  KMeans(const Codec& codec, const Points& points, std::span<const uint32_t> sample, size_t k);

  // Equal vectors get equal labels.
  void assign(const Points& points, std::span<const uint32_t> members, uint8_t* labels) const;

 private:
  void pack() { packed_.pack(centroid_offsets()); }
  void order_centroids();
  Offsets centroid_offsets();
  float* centroid(size_t i) { return &centroids_[i * codec_.dims()]; }
  uint8_t nearest(Record point, float length, const float* distances, float* scratch) const;

  const Codec& codec_;
  size_t k_;
  std::vector<float> centroids_;
  std::vector<float> origin_;
  PackedOffsets packed_;
};

}  // namespace pgdisk
