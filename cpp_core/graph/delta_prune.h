// OdinANN's delta pruning: adds one edge to a stored node, judging by its edge codes alone.
#pragma once

#include <vector>

#include "layout/codec.h"
#include "quantize/offsets.h"

namespace pgdisk {

struct NewEdge {
  Id target;
  Offset offset;  // from the node to the target
  float target_squared_norm;
};

class DeltaPruner {
 public:
  DeltaPruner(const Shape& shape, float alpha);

  // True if the node took the edge. Neither function evicts the edge to the node's successor.
  bool offer(const Codec& codec, MutableRecord node, const NewEdge& edge);
  void force(const Codec& codec, MutableRecord node, const NewEdge& edge);

 private:
  static constexpr size_t kRefused = SIZE_MAX;

  size_t choose_place(const Codec& codec, Record node, const NewEdge& edge, bool may_refuse);
  size_t most_occluded(const Codec& codec, Record node);

  float alpha_;
  std::vector<float> cosines_;
  simd::Aligned<float> decoded_;
  Offsets directions_;
};

}  // namespace pgdisk
