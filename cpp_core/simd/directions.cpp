// GCC's partial redundancy elimination keeps each sum of tile_distances in two registers, and so
// one of them on the stack. The loop then takes twice as long.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-tree-pre")
#endif

#include "simd/directions.h"

#include <algorithm>

#include "base/numbers.h"
#include "simd/floats.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/directions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgdisk::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

namespace {

using Bytes = hn::CappedTag<uint8_t, kDirectionUnit>;
using Shorts = hn::Repartition<int16_t, Bytes>;
constexpr Bytes kBytes;
constexpr Shorts kShorts;
constexpr hn::RebindToSigned<Bytes> kSignedBytes;
constexpr hn::Repartition<int32_t, Bytes> kInts;
constexpr hn::Repartition<float, Bytes> kFloats;
constexpr size_t kByteLanes = hn::MaxLanes(kBytes);
constexpr size_t kFloatLanes = kByteLanes / 4;

HWY_INLINE hn::Vec<Shorts> add_products(hn::Vec<Shorts> sum, hn::Vec<Bytes> a,
                                        hn::Vec<decltype(kSignedBytes)> b) {
  return hn::Add(sum, hn::SatWidenMulPairwiseAdd(kShorts, a, b));
}

// Rounds as many whole vectors of `shorts` as fit from `at` on. Returns where it stopped.
template <class Tag>
HWY_INLINE size_t round_values(Tag shorts, const float* vector, float factor, size_t at,
                               size_t dims, uint8_t* out) {
  const hn::Repartition<float, Tag> floats;
  const hn::Rebind<uint8_t, Tag> bytes;
  const auto rounded = [&](size_t from) HWY_ATTR {
    const auto shifted = hn::MulAdd(hn::LoadU(floats, vector + from), hn::Set(floats, factor),
                                    hn::Set(floats, kDirectionZero + 0.5F));
    return hn::ConvertInRangeTo(hn::RebindToSigned<decltype(floats)>(), shifted);
  };
  for (; at + hn::Lanes(shorts) <= dims; at += hn::Lanes(shorts)) {
    auto values = hn::OrderedDemote2To(shorts, rounded(at), rounded(at + hn::Lanes(floats)));
    values = hn::Clamp(values, hn::Set(shorts, 1), hn::Set(shorts, 2 * kDirectionZero - 1));
    hn::StoreU(hn::DemoteTo(bytes, values), bytes, out + at);
  }
  return at;
}

void to_direction(const float* vector, float factor, size_t dims, uint8_t* out) {
  const size_t done = round_values(kShorts, vector, factor, 0, dims, out);
  round_values(hn::CappedTag<int16_t, kDimensionUnit>(), vector, factor, done, dims, out);
}

// The sum of a vector's 128-bit blocks.
template <class Vector>
HWY_INLINE auto sum_blocks(Vector vector) {
  const hn::Half<hn::DFromV<Vector>> half;
  if constexpr (half.MaxBytes() < 16) {
    return vector;
  } else {
    return sum_blocks(hn::Add(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
  }
}

void direction_dots(const uint8_t* one, const uint8_t* many, size_t stride, const uint32_t* picks,
                    size_t count, size_t dims, int16_t* out) {
  const auto zero = hn::Set(kBytes, kDirectionZero);
  const auto centred = [&](size_t at) HWY_ATTR {
    return hn::BitCast(kSignedBytes, hn::Sub(hn::LoadU(kBytes, one + at), zero));
  };
  auto bias = hn::Zero(kShorts);
  for (size_t at = 0; at < dims; at += kByteLanes) bias = add_products(bias, zero, centred(at));
  bias = hn::Neg(bias);

  for (size_t i = 0; i < count; i += 4) {
    const uint8_t* rows[4];
    for (size_t r = 0; r < 4; ++r) rows[r] = many + picks[std::min(i + r, count - 1)] * stride;
    hn::Vec<Shorts> sums[4] = {bias, bias, bias, bias};
    for (size_t at = 0; at < dims; at += kByteLanes) {
      const auto values = centred(at);
      for (size_t r = 0; r < 4; ++r) {
        sums[r] = add_products(sums[r], hn::LoadU(kBytes, rows[r] + at), values);
      }
    }
    // Reduces all four at once, by interleaving them.
    const auto fold = [](auto tag, auto a, auto b) HWY_ATTR {
      return hn::Add(
          hn::BitCast(kShorts, hn::InterleaveLower(tag, hn::BitCast(tag, a), hn::BitCast(tag, b))),
          hn::BitCast(kShorts, hn::InterleaveUpper(tag, hn::BitCast(tag, a), hn::BitCast(tag, b))));
    };
    auto all = fold(kInts, fold(kShorts, sums[0], sums[1]), fold(kShorts, sums[2], sums[3]));
    all = fold(hn::Repartition<int64_t, Bytes>(), all, all);
    const hn::FixedTag<int16_t, 4> four;
    hn::StoreU(hn::ResizeBitCast(four, sum_blocks(all)), four, out + i);
  }
}

// Each offset's dot product is summed in two 16-bit halves, of which only the total cannot wrap.
void tile_distances(const TileColumns& block, const TileRow* rows, size_t dims, float to_cosine) {
  for (size_t column = 0; column < kTileColumns; column += 2 * kFloatLanes) {
    hn::Vec<Shorts> sums[kTileRows][2];
    for (auto& row : sums) row[0] = row[1] = hn::Zero(kShorts);
    const int8_t* values = block.values + 4 * column;
    for (size_t at = 0; at < dims; at += 4, values += 4 * kTileColumns) {
      const auto left = hn::LoadU(kSignedBytes, values);
      const auto right = hn::LoadU(kSignedBytes, values + kByteLanes);
      HWY_UNROLL(4)
      for (size_t r = 0; r < kTileRows; ++r) {
        const auto four =
            hn::BitCast(kBytes, hn::Set(kInts, load_unaligned<int32_t>(rows[r].direction + at)));
        sums[r][0] = add_products(sums[r][0], four, left);
        sums[r][1] = add_products(sums[r][1], four, right);
      }
    }
    HWY_UNROLL(4)
    for (size_t r = 0; r < kTileRows; ++r) {
      const auto square = hn::Set(kFloats, rows[r].length * rows[r].length);
      const auto factor = hn::Set(kFloats, 2 * rows[r].length * to_cosine);
      for (size_t side = 0; side < 2; ++side) {
        const size_t at = column + side * kFloatLanes;
        const auto halves = hn::BitCast(kInts, sums[r][side]);
        const auto low = hn::Add(halves, hn::LoadU(kInts, block.biases + at));
        const auto dots = hn::ShiftRight<16>(hn::Add(halves, hn::ShiftLeft<16>(low)));
        const auto length = hn::LoadU(kFloats, block.lengths + at);
        const auto rest = hn::NegMulAdd(factor, hn::ConvertTo(kFloats, dots), length);
        hn::StoreU(hn::Abs(hn::MulAdd(length, rest, square)), kFloats, rows[r].distances + at);
      }
    }
  }
}

}  // namespace
}  // namespace pgdisk::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgdisk::simd {

HWY_EXPORT(to_direction);
void to_direction(const float* vector, float factor, size_t dims, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(to_direction)(vector, factor, dims, out);
}

HWY_EXPORT(direction_dots);
void direction_dots(const uint8_t* one, const uint8_t* many, size_t stride, const uint32_t* picks,
                    size_t count, size_t dims, int16_t* out) {
  HWY_DYNAMIC_DISPATCH(direction_dots)(one, many, stride, picks, count, dims, out);
}

HWY_EXPORT(tile_distances);
void tile_distances(const TileColumns& block, const TileRow* rows, size_t dims, float to_cosine) {
  HWY_DYNAMIC_DISPATCH(tile_distances)(block, rows, dims, to_cosine);
}

}  // namespace pgdisk::simd
#endif
