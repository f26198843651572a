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
  kOptional,  // a full node takes it if it improves the list
  kStrong,    // a full node takes it if any other edge can be spared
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

  DeltaPruner(const Shape& shape, float alpha) : alpha_(alpha), cosines_(shape.max_degree) {}

  // Never evicts a pinned edge, nor, short of absolute need, one of the last
  // that are known to lead to their target.
  Outcome offer(const Codec& codec, MutableRecord node, const NewEdge& edge, Need need,
                KnownEdges known_edges);

  // For a node that has room: whether RobustPrune would leave the edge out.
  bool is_redundant(const Codec& codec, Record node, Offset edge);

 private:
  struct Occlusion {
    float own;  // by the node's shorter edges; 0 for one of its very nearest neighbours
    bool occludes_other;
  };

  Occlusion occlusion_of(const Codec& codec, Record node, Offset edge);

  float alpha_;
  std::vector<float> cosines_;
};

}  // namespace pgdisk
