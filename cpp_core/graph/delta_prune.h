// OdinANN's delta pruning: adds one edge to a stored node, judging by its edge codes alone.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "layout/codec.h"
#include "quantize/offsets.h"

namespace pgdisk {

struct NewEdge {
  Id target;
  Offset offset;  // from the node to the target
  float target_squared_norm;
};

// How much a new edge matters to its target.
enum class Need : uint8_t {
  kOptional,  // the node takes it if it improves the node's list
  kStrong,    // the node takes it if any other edge can be spared
  kAbsolute,
};

class DeltaPruner {
 public:
  // Gives the number of edges that are known to lead to a node.
  using KnownEdges = FunctionRef<size_t(Id)>;

  struct Outcome {
    bool changed;
    Id evicted;  // or kNoId
  };

  DeltaPruner(const Shape& shape, float alpha);

  // Never evicts the edge to the node's successor, nor, short of absolute need, one of the last
  // that are known to lead to their target.
  Outcome offer(const Codec& codec, MutableRecord node, const NewEdge& edge, Need need,
                KnownEdges known_edges);

 private:
  static constexpr size_t kRefused = SIZE_MAX;

  bool mark_spare_edges(Record node, Need need, KnownEdges known_edges);
  size_t choose_victim(const Codec& codec, Record node, const NewEdge& edge, Need need);
  size_t most_occluded(const Codec& codec, Record node);

  float alpha_;
  std::vector<uint8_t> is_spare_;
  std::vector<float> cosines_;
  simd::Aligned<float> decoded_;
  Offsets directions_;
};

}  // namespace pgdisk
