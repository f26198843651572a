#include "simd/codes.h"

#include <algorithm>
#include <type_traits>

#include "base/numbers.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/codes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgdisk::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

namespace {

// A chunk's table and a node's edges each fill 256 bits; wider vectors would go half empty.
using Bytes = hn::CappedTag<uint8_t, 32>;
using Shorts = hn::Repartition<int16_t, Bytes>;
constexpr Bytes kBytes;
constexpr Shorts kShorts;
constexpr hn::RebindToSigned<Bytes> kSignedBytes;
constexpr hn::RebindToUnsigned<Shorts> kWords;
constexpr size_t kByteLanes = hn::MaxLanes(kBytes);
constexpr size_t kShortLanes = kByteLanes / 2;

HWY_INLINE hn::Vec<Bytes> broadcast_pair(const uint8_t* pair) {
  return hn::BitCast(kBytes, hn::Set(kWords, load_unaligned<uint16_t>(pair)));
}

// bias + <centroid, direction> for one vector of a chunk's centroids, from `first` on.
template <size_t kPairs>
HWY_INLINE hn::Vec<Shorts> score(const Centroids& centroids, const int16_t* biases,
                                 const uint8_t* direction, size_t chunk, size_t first) {
  const int8_t* values = centroids.values + 2 * (chunk * kPairs * kCentroids + first);
  auto sum = hn::LoadU(kShorts, biases + chunk * kCentroids + first);
  for (size_t pair = 0; pair < kPairs; ++pair) {
    const auto own = broadcast_pair(direction + chunk * centroids.chunk_dims + 2 * pair);
    const auto theirs = hn::LoadU(kSignedBytes, values + 2 * kCentroids * pair);
    sum = hn::Add(sum, hn::SatWidenMulPairwiseAdd(kShorts, own, theirs));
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

// Interleaves units of a and b, and keeps the greater of each two that came from one of them.
template <class Unit>
HWY_INLINE hn::Vec<Shorts> fold_maxima(hn::Vec<Shorts> a, hn::Vec<Shorts> b) {
  const hn::Repartition<Unit, Bytes> units;
  const auto lower = hn::InterleaveLower(units, hn::BitCast(units, a), hn::BitCast(units, b));
  const auto upper = hn::InterleaveUpper(units, hn::BitCast(units, a), hn::BitCast(units, b));
  return hn::Max(hn::BitCast(kShorts, lower), hn::BitCast(kShorts, upper));
}

// The maximum of each of the eight vectors that vector_at gives.
template <class VectorAt>
HWY_INLINE auto eight_maxima(VectorAt vector_at) {
  const auto two = [&](size_t i)
                       HWY_ATTR { return fold_maxima<int16_t>(vector_at(i), vector_at(i + 1)); };
  const auto four = [&](size_t i) HWY_ATTR { return fold_maxima<int32_t>(two(i), two(i + 2)); };
  auto all = fold_maxima<int64_t>(four(0), four(4));
  if constexpr (kByteLanes == 32) all = hn::Max(all, hn::ConcatLowerUpper(kShorts, all, all));
  return hn::ResizeBitCast(hn::FixedTag<uint32_t, 4>(), all);
}

HWY_FLATTEN void encode(const Centroids& centroids, const int16_t* biases, const uint8_t* direction,
                        uint8_t* code) {
  with_pairs(centroids.chunk_dims, [=](auto pairs) HWY_ATTR {
    // The centroid's number replaces the score's low bits, and so survives the maximum.
    const auto numbered_scores = [&](size_t chunk) HWY_ATTR {
      const auto from = [&](size_t first) HWY_ATTR {
        return hn::OrAnd(hn::Iota(kShorts, static_cast<int16_t>(first)),
                         score<pairs()>(centroids, biases, direction, chunk, first),
                         hn::Set(kShorts, -16));
      };
      return kShortLanes == kCentroids ? from(0) : hn::Max(from(0), from(kCentroids / 2));
    };
    // Writes the codes of `count` chunks, eight at most.
    const auto put = [&](size_t first, size_t count) HWY_ATTR {
      const auto best = eight_maxima(
          [&](size_t i) HWY_ATTR { return numbered_scores(first + std::min(i, count - 1)); });
      const auto numbers = hn::And(best, hn::Set(hn::DFromV<decltype(best)>(), 0x000f000f));
      const hn::FixedTag<uint8_t, 4> bytes;
      hn::StoreN(hn::TruncateTo(bytes, hn::Or(numbers, hn::ShiftRight<12>(numbers))), bytes,
                 code + first / 2, count / 2);
    };
    const size_t whole = centroids.chunks / 8 * 8;
    for (size_t first = 0; first < whole; first += 8) put(first, 8);
    if (whole < centroids.chunks) put(whole, centroids.chunks - whole);
  });
}

void make_tables(const Centroids& centroids, const int16_t* biases, int shift,
                 const uint8_t* direction, uint8_t* tables) {
  with_pairs(centroids.chunk_dims, [=](auto pairs) HWY_ATTR {
    const auto entries = [&](size_t chunk, size_t at) HWY_ATTR {
      return hn::ShiftRightSame(
          score<pairs()>(centroids, biases, direction, chunk + at / kCentroids, at % kCentroids),
          shift);
    };
    for (size_t chunk = 0; chunk < centroids.chunks; chunk += kByteLanes / kCentroids) {
      hn::StoreU(hn::OrderedDemote2To(kBytes, entries(chunk, 0), entries(chunk, kShortLanes)),
                 kBytes, tables + chunk * kCentroids);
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

}  // namespace
}  // namespace pgdisk::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgdisk::simd {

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
