// The build's rows in memory: records cut off before their edges, end to end.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "build/bytes.h"
#include "build/spool.h"
#include "layout/codec.h"
#include "simd/touch.h"

namespace pgdisk {

// A merge adds the index's own nodes to the new points, each with its id and successor.
inline bool is_linked(Record point) { return point.header().successor != kNoId; }
// Such a node may have its degree too. It then looks for no edges, and only takes offers.
inline bool keeps_edges(Record point) { return point.degree() > 0; }

class Points {
 public:
  static size_t stride_for(const Shape& shape) { return round_up(shape.edges_offset(), 4); }

  explicit Points(const Shape& shape) : shape_(&shape), stride_(stride_for(shape)) {}

  size_t size() const { return bytes_.size() / stride_; }
  size_t stride() const { return stride_; }
  size_t byte_count() const { return bytes_.size(); }
  Record operator[](size_t i) const { return {&bytes_[i * stride_], *shape_}; }
  MutableRecord edit(size_t i) { return {&bytes_[i * stride_], *shape_}; }

  void touch(size_t i) const { simd::touch(&bytes_[i * stride_], stride_); }

  // The new ones are unset.
  void resize(size_t count) {
    // Growing by doubling would spend memory that the budget does not know of.
    if (count * stride_ > bytes_.capacity()) bytes_.reserve(count * stride_);
    bytes_.resize(count * stride_);
  }
  void set(size_t i, Record point) { std::memcpy(edit(i).mutable_bytes(), point.bytes(), stride_); }
  void load(const Spool& spool, uint64_t first, size_t count, size_t at = 0) {
    spool.read(first * stride_, &bytes_[at * stride_], count * stride_);
  }
  void append_to(Spool& spool) const { spool.append(bytes_.data(), bytes_.size()); }

 private:
  const Shape* shape_;
  size_t stride_;
  UnsetBytes bytes_;
};

// Turns rows into points. One thread's scratch space.
class PointMaker {
 public:
  explicit PointMaker(const Codec& codec) : codec_(codec), scratch_(codec.dims()) {}

  // Fills `out` only if the result is kInGraph.
  Placement make(CoreRow row, CoreKey key, const void* vector, MutableRecord out) {
    const Placement placement = codec_.space().map(vector, Role::kRow, point_);
    if (placement != Placement::kInGraph) return placement;
    std::memset(out.mutable_bytes(), 0, Points::stride_for(out.shape()));
    out.initialize(Kind::kNode);
    codec_.store(point_.data(), out, scratch_.data());
    out.set_key(key);
    out.set_row(0, row);
    return placement;
  }

 private:
  const Codec& codec_;
  simd::Aligned<float> point_;
  std::vector<float> scratch_;
};

}  // namespace pgdisk
