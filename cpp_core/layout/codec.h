// All that turns vectors into records and row codes. It lies in the blocks after the metapage,
// except for later centres, which have pages of their own. Copies share their large parts.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layout/metapage.h"
#include "layout/record.h"
#include "quantize/centres.h"
#include "quantize/codebook.h"
#include "quantize/row_code.h"
#include "quantize/space.h"

namespace pgdisk {

class Codec {
 public:
  // With an untrained codebook, and zero for a centre.
  explicit Codec(const Shape& shape);

  // The codec that `meta` describes, from this process's cache if it is there.
  static Codec load(Pages& pages, const Metapage& meta);
  // The same, always from the pages.
  static Codec read(Pages& pages, const Metapage& meta);
  static uint32_t block_count(const Shape& shape);

  const Shape& shape() const { return shape_; }
  RowCodeShape row_code() const { return row_code_; }
  const Space& space() const { return *space_; }
  const Codebook& codebook() const { return *codebook_; }
  const Centres& centres() const { return *centres_; }
  size_t dims() const { return shape_.dims; }

  // Replaces all centres by this one.
  void set_centre(const float* centre);
  void add_centre(const float* centre);
  // Takes the centres that `meta` describes. Nothing else of a stored codec ever changes.
  void load_centres(Pages& pages, const Metapage& meta) { centres_ = load(pages, meta).centres_; }
  void set_codebook(Codebook codebook);

  // Shows each block after the metapage, and what its body is to hold.
  void for_each_page(FunctionRef<void(uint32_t, std::span<const uint8_t>)> use) const;
  // A later centre takes so many pages. This gives the body of one, which follows `previous_block`.
  size_t pages_per_centre() const;
  std::vector<uint8_t> centre_page(size_t number, size_t page, uint32_t previous_block) const;
  uint64_t hash(const Metapage& meta) const;

  // `scratch` holds dims() floats.
  void store(const float* point, MutableRecord record, float* scratch) const;
  void decode(Record record, float* point) const {
    simd::decode(record.vector(), centre_of(record), dims(), point);
  }
  // difference = point - the record's vector. Returns its squared norm.
  float subtract(const float* point, Record record, float* difference) const {
    return simd::subtract_stored(point, record.vector(), centre_of(record), dims(), difference);
  }

  // Whether the record's vector is this point, under whichever centre. `image` is the point as
  // store() gives it.
  bool has_point(Record record, const float* point, Record image) const;

  // The code of the record's rows, in row_code().bytes() bytes.
  void encode_row(Record record, std::vector<float>& scratch, uint8_t* code) const;

  // `offset` runs from the record's vector to the target's.
  void set_edge(MutableRecord record, size_t i, Id target, Offset offset,
                float target_squared_norm) const {
    codebook_->encode(offset.direction,
                      record.set_edge(i, target, offset.length, target_squared_norm));
  }
  void estimate_cosines(Record record, const uint8_t* direction, float* cosines) const {
    codebook_->estimate_cosines(direction, record.code(0), shape_.edge_bytes(), record.degree(),
                                cosines);
  }

 private:
  Codec(const Shape& shape, Codebook codebook);
  void store(const float* point, Centres::Fit fit, MutableRecord record, float* scratch) const;
  void read_later_centres(Pages& pages, const Metapage& meta);
  std::vector<uint8_t> serialize() const;
  const float* centre_of(Record record) const { return centres()[record.header().centre].values(); }

  Shape shape_;
  RowCodeShape row_code_;
  std::shared_ptr<const Space> space_;
  std::shared_ptr<const Codebook> codebook_;
  std::shared_ptr<const Centres> centres_;
};

}  // namespace pgdisk
