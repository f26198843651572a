// A set of offsets laid out for distances from many others to all of them: an 8-bit matrix product.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "build/bytes.h"
#include "quantize/offsets.h"

namespace pgdisk {

class PackedOffsets {
 public:
  // The number of distances that a row gets. Those past `count` are huge.
  static size_t width(size_t count) { return round_up(count, simd::kTileColumns); }
  static size_t byte_count(size_t count, size_t dims) {
    return width(count) * (sizeof(float) + sizeof(int32_t) + dims);
  }

  void pack(const Offsets& offsets);
  // Makes room for the bytes() of an earlier pack().
  uint8_t* prepare(size_t count, size_t dims);

  size_t width() const { return width_; }
  std::span<const uint8_t> bytes() const { return bytes_; }

  // Writes width() squared distances for each of `rows`, which have the same origin.
  void distances(const Offsets& rows, std::span<float* const> out) const;
  // The same into a matrix, which is given room for select_smallest() on its last row.
  void distances(const Offsets& rows, std::vector<float>& matrix) const;

 private:
  simd::TileColumns block(size_t first) const;

  size_t width_ = 0;
  size_t dims_ = 0;
  UnsetBytes bytes_;
};

}  // namespace pgdisk
