#include "simd/levels.h"

#include <algorithm>

#include "base/numbers.h"
#include "simd/floats.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/levels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgdisk::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

void round_to_levels(const float* values, float factor, size_t dims, int bits, float* rounded,
                     uint8_t* packed) {
  const hn::CappedTag<float, kDimensionUnit> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
  const hn::Rebind<uint16_t, decltype(floats)> shorts;
  const float middle = static_cast<float>((1 << bits) - 1) / 2;
  const size_t words = dims * bits / 16;
  for (size_t word = 0; word < words; word += hn::Lanes(floats)) {
    const size_t lanes = std::min(hn::Lanes(floats), words - word);
    auto planes = hn::Zero(ints);
    for (size_t at = word, shift = 0; at < dims; at += words, shift += bits) {
      const auto shifted = hn::MulAdd(hn::LoadN(floats, values + at, lanes),
                                      hn::Set(floats, factor), hn::Set(floats, middle));
      const auto level =
          hn::NearestInt(hn::Clamp(shifted, hn::Zero(floats), hn::Set(floats, 2 * middle)));
      hn::StoreN(hn::Sub(hn::ConvertTo(floats, level), hn::Set(floats, middle)), floats,
                 rounded + at, lanes);
      planes = hn::Or(planes, hn::ShiftLeftSame(level, static_cast<int>(shift)));
    }
    const hn::Repartition<uint8_t, decltype(shorts)> bytes;
    hn::StoreN(hn::BitCast(bytes, hn::DemoteTo(shorts, planes)), bytes, packed + 2 * word,
               2 * lanes);
  }
}

template <int kBits>
HWY_INLINE int32_t dot_planes(const int16_t* weights, const uint8_t* packed, size_t words) {
  const hn::CappedTag<int16_t, kLevelWordUnit> shorts;
  const hn::Repartition<uint8_t, decltype(shorts)> bytes;
  const hn::Repartition<int32_t, decltype(shorts)> ints;
  constexpr size_t kPlanes = 16 / kBits;
  const auto mask = hn::Set(shorts, (1 << kBits) - 1);
  auto sum = hn::Zero(ints);
  for (size_t word = 0; word < words; word += hn::Lanes(shorts)) {
    const size_t in_unit = word % kLevelWordUnit;
    const int16_t* own = weights + (word - in_unit) * kPlanes + in_unit;
    auto planes = hn::BitCast(shorts, hn::LoadU(bytes, packed + 2 * word));
    HWY_UNROLL(16)
    for (size_t plane = 0; plane < kPlanes; ++plane) {
      sum = hn::Add(sum, hn::WidenMulPairwiseAdd(ints, hn::And(planes, mask),
                                                 hn::LoadU(shorts, own + plane * kLevelWordUnit)));
      planes = hn::ShiftRight<kBits>(planes);
    }
  }
  return hn::ReduceSum(ints, sum);
}

int32_t dot_levels(const int16_t* weights, const uint8_t* packed, size_t words, int bits) {
  if (bits == 2) return dot_planes<2>(weights, packed, words);
  if (bits == 1) return dot_planes<1>(weights, packed, words);
  return bits == 4 ? dot_planes<4>(weights, packed, words) : dot_planes<8>(weights, packed, words);
}

}  // namespace
}  // namespace pgdisk::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgdisk::simd {

HWY_EXPORT(round_to_levels);
void round_to_levels(const float* values, float factor, size_t dims, int bits, float* rounded,
                     uint8_t* packed) {
  HWY_DYNAMIC_DISPATCH(round_to_levels)(values, factor, dims, bits, rounded, packed);
}

HWY_EXPORT(dot_levels);
int32_t dot_levels(const int16_t* weights, const uint8_t* packed, size_t words, int bits) {
  return HWY_DYNAMIC_DISPATCH(dot_levels)(weights, packed, words, bits);
}

}  // namespace pgdisk::simd
#endif
