// All that turns vectors into records. It lies in the blocks after the metapage.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layout/metapage.h"
#include "layout/record.h"
#include "quantize/codebook.h"
#include "quantize/space.h"

namespace pgdisk {

class Codec {
 public:
  // With an untrained codebook and no centre.
  explicit Codec(const Shape& shape);

  // The codec that `meta` describes, from this process's cache if it is there.
  static std::shared_ptr<const Codec> load(Pages& pages, const Metapage& meta);
  static uint32_t block_count(const Shape& shape);

  const Shape& shape() const { return shape_; }
  const Space& space() const { return space_; }
  const Codebook& codebook() const { return codebook_; }
  size_t dims() const { return shape_.dims; }
  const float* centre() const { return centre_.data(); }

  void set_centre(const float* centre);
  void set_codebook(Codebook codebook) { codebook_ = std::move(codebook); }

  // Shows each of the codec's blocks, and what its body is to hold.
  void for_each_page(FunctionRef<void(uint32_t, std::span<const uint8_t>)> use) const;
  uint64_t hash(const Metapage& meta) const;

  // `scratch` holds dims() floats.
  void store(const float* point, MutableRecord record, float* scratch) const;
  void decode(Record record, float* point) const {
    simd::decode(record.vector(), centre(), dims(), point);
  }
  // difference = point - the record's vector. Returns its squared norm.
  float subtract(const float* point, Record record, float* difference) const {
    return simd::subtract_stored(point, record.vector(), centre(), dims(), difference);
  }

  // `offset` runs from the record's vector to the target's.
  void set_edge(MutableRecord record, size_t i, Id target, Offset offset,
                float target_squared_norm) const {
    codebook_.encode(offset.direction,
                     record.set_edge(i, target, offset.length, target_squared_norm));
  }
  void estimate_cosines(Record record, const uint8_t* direction, float* cosines) const {
    codebook_.estimate_cosines(direction, record.code(0), shape_.edge_bytes(), record.degree(),
                               cosines);
  }

 private:
  Codec(const Shape& shape, Codebook codebook);
  std::vector<uint8_t> serialize() const;

  Shape shape_;
  Space space_;
  Codebook codebook_;
  simd::Aligned<float> centre_;
  float centre_squared_norm_ = 0;
};

}  // namespace pgdisk
