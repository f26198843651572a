// Under inner product, the longest vectors are the likeliest answers to any query. Their points lie
// nearest the origin, where few edges lead, so a hub of their own keeps them in view.
#pragma once

#include <vector>

#include "layout/codec.h"

namespace pgdisk {

class LongestVectors {
 public:
  explicit LongestVectors(const Shape& shape) : shape_(shape) {}

  // Whether the node belongs among the hub's targets.
  static bool is_wanted(Record hub, Record node);

  // Keeps a copy of the node, if it is among the max_degree longest so far.
  void consider(Record node);
  // Gives the hub an edge to each node kept that it wants.
  void offer_to(const Codec& codec, MutableRecord hub);

 private:
  const Shape& shape_;
  std::vector<RecordBuffer> kept_;
  size_t shortest_ = 0;
};

}  // namespace pgdisk
