#include "simd/directions.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/numbers.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/directions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgdisk::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A chunk's table and a node's edges each fill 256 bits; wider vectors would go half empty.
using Bytes = hn::CappedTag<uint8_t, 32>;
using Shorts = hn::Repartition<int16_t, Bytes>;
constexpr Bytes kBytes;
constexpr Shorts kShorts;
constexpr hn::RebindToSigned<Bytes> kSignedBytes;
constexpr hn::RebindToUnsigned<Shorts> kWords;
constexpr hn::Repartition<float, Bytes> kFloats;
constexpr size_t kByteLanes = hn::MaxLanes(kBytes);
constexpr size_t kShortLanes = kByteLanes / 2;
constexpr size_t kFloatLanes = kByteLanes / 4;

HWY_INLINE hn::Vec<Shorts> add_products(hn::Vec<Shorts> sum, hn::Vec<Bytes> a,
                                        hn::Vec<decltype(kSignedBytes)> b) {
  return hn::Add(sum, hn::SatWidenMulPairwiseAdd(kShorts, a, b));
}

HWY_INLINE hn::Vec<Bytes> broadcast_pair(const uint8_t* pair) {
  return hn::BitCast(kBytes, hn::Set(kWords, load_unaligned<uint16_t>(pair)));
}

void to_direction(const float* vector, float factor, size_t dims, uint8_t* out) {
  const hn::Half<Bytes> half;
  const auto rounded = [&](size_t at) HWY_ATTR {
    return hn::NearestInt(hn::Mul(hn::LoadU(kFloats, vector + at), hn::Set(kFloats, factor)));
  };
  const auto limit = hn::Set(kShorts, kDirectionZero - 1);
  for (size_t i = 0; i < dims; i += kShortLanes) {
    auto values = hn::OrderedDemote2To(kShorts, rounded(i), rounded(i + kFloatLanes));
    values = hn::Add(hn::Clamp(values, hn::Neg(limit), limit), hn::Set(kShorts, kDirectionZero));
    hn::StoreU(hn::DemoteTo(half, values), half, out + i);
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
    auto all = fold(hn::Repartition<int32_t, Bytes>(), fold(kShorts, sums[0], sums[1]),
                    fold(kShorts, sums[2], sums[3]));
    all = fold(hn::Repartition<int64_t, Bytes>(), all, all);
    if constexpr (kByteLanes == 32) all = hn::Add(all, hn::ConcatLowerUpper(kShorts, all, all));
    const hn::FixedTag<int16_t, 4> four;
    hn::StoreU(hn::ResizeBitCast(four, all), four, out + i);
  }
}

void panel_distances(const PanelBlock& block, const PanelRow* rows, size_t dims, float to_cosine) {
  const hn::RebindToSigned<decltype(kFloats)> ints;
  for (size_t column = 0; column < kPanelWidth; column += 2 * kShortLanes) {
    hn::Vec<Shorts> sums[kPanelRows][2];
    for (auto& row : sums) {
      row[0] = hn::LoadU(kShorts, block.biases + column);
      row[1] = hn::LoadU(kShorts, block.biases + column + kShortLanes);
    }
    const int8_t* values = block.values + 2 * column;
    for (size_t at = 0; at < dims; at += 2, values += 2 * kPanelWidth) {
      const auto left = hn::LoadU(kSignedBytes, values);
      const auto right = hn::LoadU(kSignedBytes, values + kByteLanes);
      HWY_UNROLL(4)
      for (size_t r = 0; r < kPanelRows; ++r) {
        const auto pair = broadcast_pair(rows[r].direction + at);
        sums[r][0] = add_products(sums[r][0], pair, left);
        sums[r][1] = add_products(sums[r][1], pair, right);
      }
    }
    HWY_UNROLL(4)
    for (size_t r = 0; r < kPanelRows; ++r) {
      const auto square = hn::Set(kFloats, rows[r].length * rows[r].length);
      const auto factor = hn::Set(kFloats, 2 * rows[r].length * to_cosine);
      const auto finish = [&](auto dots, size_t at) HWY_ATTR {
        const auto length = hn::LoadU(kFloats, block.lengths + at);
        const auto rest = hn::NegMulAdd(factor, hn::ConvertTo(kFloats, dots), length);
        hn::StoreU(hn::Abs(hn::MulAdd(length, rest, square)), kFloats, rows[r].distances + at);
      };
      for (size_t side = 0; side < 2; ++side) {
        const size_t at = column + side * kShortLanes;
        finish(hn::PromoteLowerTo(ints, sums[r][side]), at);
        finish(hn::PromoteUpperTo(ints, sums[r][side]), at + kFloatLanes);
      }
    }
  }
}

// bias + <centroid, direction> for one vector of centroids. `first` is chunk * 16 + centroid.
template <size_t kPairs>
HWY_INLINE hn::Vec<Shorts> score(const Centroids& centroids, const int16_t* biases,
                                 const uint8_t* direction, size_t first) {
  const size_t chunk = first / kCentroids;
  const int8_t* values = centroids.values + 2 * (chunk * kPairs * kCentroids + first % kCentroids);
  auto sum = hn::LoadU(kShorts, biases + first);
  for (size_t pair = 0; pair < kPairs; ++pair) {
    sum = add_products(sum, broadcast_pair(direction + chunk * centroids.chunk_dims + 2 * pair),
                       hn::LoadU(kSignedBytes, values + 2 * kCentroids * pair));
  }
  return sum;
}

// Gives `use` the number of pairs in a chunk as a constant, so that score() unrolls.
template <size_t kPairs = 1, class Use>
HWY_INLINE void with_pairs(size_t chunk_dims, Use use) {
  if constexpr (2 * kPairs < kMaxChunkDims) {
    if (chunk_dims > 2 * kPairs) return with_pairs<kPairs + 1>(chunk_dims, use);
  }
  use(std::integral_constant<size_t, kPairs>());
}

void encode(const Centroids& centroids, const int16_t* biases, const uint8_t* direction,
            uint8_t* code) {
  with_pairs(centroids.chunk_dims, [=](auto pairs) HWY_ATTR {
    // The centroid's number replaces the score's low bits, and so survives the maximum.
    const auto best = [&](size_t chunk) HWY_ATTR {
      auto most = hn::Set(kShorts, INT16_MIN);
      for (size_t first = 0; first < kCentroids; first += kShortLanes) {
        const auto scores =
            score<pairs()>(centroids, biases, direction, chunk * kCentroids + first);
        const auto numbers = hn::Iota(kShorts, static_cast<int16_t>(first));
        most = hn::Max(most, hn::OrAnd(numbers, scores, hn::Set(kShorts, -16)));
      }
      return hn::ReduceMax(kShorts, most) & 15;
    };
    for (size_t chunk = 0; chunk < centroids.chunks; chunk += 2) {
      code[chunk / 2] = static_cast<uint8_t>(best(chunk) | best(chunk + 1) << 4);
    }
  });
}

void make_tables(const Centroids& centroids, const int16_t* biases, int shift,
                 const uint8_t* direction, uint8_t* tables) {
  with_pairs(centroids.chunk_dims, [=](auto pairs) HWY_ATTR {
    const auto entries = [&](size_t first) HWY_ATTR {
      return hn::ShiftRightSame(score<pairs()>(centroids, biases, direction, first), shift);
    };
    for (size_t at = 0; at < centroids.chunks * kCentroids; at += kByteLanes) {
      hn::StoreU(hn::OrderedDemote2To(kBytes, entries(at), entries(at + kShortLanes)), kBytes,
                 tables + at);
    }
  });
}

// Loads 16 bytes of each of kByteLanes codes, so that columns[b] holds byte b of them all. Codes
// are stored whole, not transposed, so that changing one edge logs one short run of bytes.
template <class Tag>
HWY_INLINE void transpose(Tag bytes, const uint8_t* const* codes, size_t offset,
                          hn::Vec<Tag>* columns) {
  HWY_UNROLL(16)
  for (size_t i = 0; i < 16; ++i) {
    if constexpr (kByteLanes == 32) {
      const hn::Half<Tag> half;
      columns[i] = hn::Combine(bytes, hn::LoadU(half, codes[i + 16] + offset),
                               hn::LoadU(half, codes[i] + offset));
    } else {
      columns[i] = hn::LoadU(bytes, codes[i] + offset);
    }
  }
  HWY_UNROLL(4)
  for (int round = 0; round < 4; ++round) {
    hn::Vec<Tag> next[16];
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) {
      next[2 * i] = hn::InterleaveLower(bytes, columns[i], columns[i + 8]);
      next[2 * i + 1] = hn::InterleaveUpper(bytes, columns[i], columns[i + 8]);
    }
    HWY_UNROLL(16)
    for (size_t i = 0; i < 16; ++i) columns[i] = next[i];
  }
}

void scan_codes(const uint8_t* tables, size_t chunks, const uint8_t* codes, size_t stride,
                size_t count, uint16_t* sums) {
  for (size_t first = 0; first < count; first += kByteLanes) {
    const uint8_t* group[kByteLanes];
    const uint8_t* last = codes + (count - 1) * stride;
    for (size_t i = 0; i < kByteLanes; ++i) group[i] = std::min(codes + (first + i) * stride, last);

    // Words hold two codes' entries each. The odd ones are summed apart and taken out at the end.
    auto both = hn::Zero(kWords);
    auto odd = both;
    const auto add = [&](size_t chunk, hn::Vec<Bytes> picks) HWY_ATTR {
      const auto table = hn::LoadDup128(kBytes, tables + chunk * kCentroids);
      const auto entries = hn::BitCast(kWords, hn::TableLookupBytes(table, picks));
      both = hn::Add(both, entries);
      odd = hn::Add(odd, hn::ShiftRight<8>(entries));
    };
    for (size_t offset = 0; offset < chunks / 2; offset += 16) {
      hn::Vec<Bytes> columns[16];
      transpose(kBytes, group, offset, columns);
      const size_t used = std::min<size_t>(16, chunks / 2 - offset);
      for (size_t b = 0; b < used; ++b) {
        add(2 * (offset + b), hn::And(columns[b], hn::Set(kBytes, 15)));
        add(2 * (offset + b) + 1, hn::ShiftRight<4>(columns[b]));
      }
    }
    hn::StoreInterleaved2(hn::Sub(both, hn::ShiftLeft<8>(odd)), odd, kWords, sums + first);
  }
}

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

HWY_EXPORT(panel_distances);
void panel_distances(const PanelBlock& block, const PanelRow* rows, size_t dims, float to_cosine) {
  HWY_DYNAMIC_DISPATCH(panel_distances)(block, rows, dims, to_cosine);
}

HWY_EXPORT(encode);
void encode(const Centroids& centroids, const int16_t* biases, const uint8_t* direction,
            uint8_t* code) {
  HWY_DYNAMIC_DISPATCH(encode)(centroids, biases, direction, code);
}

HWY_EXPORT(make_tables);
void make_tables(const Centroids& centroids, const int16_t* biases, int shift,
                 const uint8_t* direction, uint8_t* tables) {
  HWY_DYNAMIC_DISPATCH(make_tables)(centroids, biases, shift, direction, tables);
}

HWY_EXPORT(scan_codes);
void scan_codes(const uint8_t* tables, size_t chunks, const uint8_t* codes, size_t stride,
                size_t count, uint16_t* sums) {
  HWY_DYNAMIC_DISPATCH(scan_codes)(tables, chunks, codes, stride, count, sums);
}

}  // namespace pgdisk::simd
#endif
