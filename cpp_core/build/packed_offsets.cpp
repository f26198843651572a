#include "build/packed_offsets.h"

#include <algorithm>
#include <array>

#include "simd/floats.h"

namespace pgdisk {

using simd::kTileColumns;
using simd::kTileRows;

uint8_t* PackedOffsets::prepare(size_t count, size_t dims) {
  width_ = width(count);
  dims_ = dims;
  bytes_.resize(byte_count(count, dims));
  return bytes_.data();
}

simd::TileColumns PackedOffsets::block(size_t first) const {
  const auto* lengths = reinterpret_cast<const float*>(&bytes_[byte_count(first, dims_)]);
  const auto* biases = reinterpret_cast<const int32_t*>(lengths + kTileColumns);
  return {lengths, biases, reinterpret_cast<const int8_t*>(biases + kTileColumns)};
}

void PackedOffsets::pack(const Offsets& offsets) {
  constexpr float kFarAway = 1e18F;
  prepare(offsets.size(), offsets.dims());
  const size_t dims = dims_;
  for (size_t i = 0; i < width_; ++i) {
    const size_t column = i % kTileColumns;
    const simd::TileColumns to = block(i - column);
    const Offset offset = offsets[std::min(i, offsets.size() - 1)];
    auto* values = const_cast<int8_t*>(to.values) + 4 * column;
    int sum = 0;
    for (size_t dim = 0; dim < dims; ++dim) sum += offset.direction[dim] - simd::kDirectionZero;
    for (size_t dim = 0; dim < dims; dim += 4, values += 4 * kTileColumns) {
      // Takes kDirectionZero from each byte: they are below 128, so no carry passes between them.
      const auto four = load_unaligned<uint32_t>(offset.direction + dim);
      store_unaligned((four + 0x40404040U) ^ 0x80808080U, values);
    }
    const_cast<float*>(to.lengths)[column] = i < offsets.size() ? offset.length : kFarAway;
    const_cast<int32_t*>(to.biases)[column] = -sum * simd::kDirectionZero;
  }
}

void PackedOffsets::distances(const Offsets& rows, std::span<float* const> out) const {
  for (size_t first = 0; first < width_; first += kTileColumns) {
    for (size_t row = 0; row < rows.size(); row += kTileRows) {
      std::array<simd::TileRow, kTileRows> group;
      for (size_t i = 0; i < kTileRows; ++i) {
        const size_t at = std::min(row + i, rows.size() - 1);
        group[i] = {rows[at].direction, rows[at].length, out[at] + first};
      }
      simd::tile_distances(block(first), group.data(), dims_, rows.to_cosine());
    }
  }
}

void PackedOffsets::distances(const Offsets& rows, std::vector<float>& matrix) const {
  matrix.resize(rows.size() * width_ + simd::kDimensionUnit);
  std::vector<float*> out(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) out[row] = &matrix[row * width_];
  distances(rows, out);
}

}  // namespace pgdisk
