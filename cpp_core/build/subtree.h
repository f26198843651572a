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
  // `has_whole_keys` says that no other bucket has points with any of these keys.
  Subtree(const Shape& shape, bool has_whole_keys)
      : points_(shape), has_whole_keys_(has_whole_keys) {}

  Points& points() { return points_; }

  // Merges equal vectors, and cuts each key's others into clusters of at most `max_cluster`.
  void grow(const Codec& codec, size_t max_cluster);
  void save(Clusters& clusters, Spool& lists);

 private:
  struct Leaf {
    uint32_t size;
    std::vector<float> centroid;
    PackedOffsets packed;
  };
  struct Copy {
    uint32_t owner;
    CoreRow row;
  };

  // What one key has of order_ and of leaves_.
  struct Run {
    CoreKey key;
    size_t nodes;
    size_t leaves;
  };
  struct Sorted {
    CoreRow place;
    uint64_t hash;
    uint32_t position;

    auto operator<=>(const Sorted&) const = default;
  };

  void grow_key(const Codec& codec, std::span<const Sorted> sorted, size_t max_cluster);
  void save_chains(Clusters& clusters, Spool& lists);
  void split(const Codec& codec, std::span<uint32_t> members, size_t max_cluster);
  void add_leaf(const Codec& codec, std::span<uint32_t> members);

  Points points_;
  bool has_whole_keys_;
  std::vector<Run> runs_;
  std::vector<uint32_t> listed_;  // positions of rows outside the graph, chain after chain
  std::vector<uint32_t> order_;   // positions in points_, leaf after leaf
  std::vector<Copy> copies_;      // each owner's together
  std::vector<Leaf> leaves_;
  Random random_{0};
};

}  // namespace pgdisk
