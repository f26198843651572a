// The part of the k-means tree under one bucket that is small enough for one thread's memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/random.h"
#include "build/clusters.h"

namespace pgdisk {

uint64_t hash_vector(Record point);

class Subtree {
 public:
  explicit Subtree(const Shape& shape) : points_(shape) {}

  Points& points() { return points_; }

  // Merges equal vectors, and cuts the rest into clusters of at most `max_cluster`.
  void grow(const Codec& codec, size_t max_cluster);
  void save(Clusters& clusters, Spool& lists);

 private:
  struct Leaf {
    uint32_t size;
    std::vector<float> centroid;
    Panel panel;
  };
  struct Copy {
    uint32_t owner;
    CoreRow row;
  };

  void merge_copies();
  void split(const Codec& codec, std::span<uint32_t> members, size_t max_cluster);
  void add_leaf(const Codec& codec, std::span<uint32_t> members);

  Points points_;
  std::vector<uint32_t> order_;  // positions in points_, leaf after leaf
  std::vector<Copy> copies_;     // each owner's together
  std::vector<Leaf> leaves_;
  Random random_{0};
};

}  // namespace pgdisk
