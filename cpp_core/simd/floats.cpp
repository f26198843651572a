#include "simd/floats.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/floats.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgdisk::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Half a kDimensionUnit at most, so that loops can take two vectors a step.
using Floats = hn::CappedTag<float, kDimensionUnit / 2>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

template <class T>
HWY_INLINE Vector load(const T* from) {
  if constexpr (hwy::IsSame<T, float>()) {
    return hn::LoadU(kFloats, from);
  } else {
    const auto narrow = hn::LoadU(hn::Rebind<T, Floats>(), from);
    return hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<Floats>(), narrow));
  }
}

// Sums a(i) * b(i) over the pairs that `factors` gives, in two chains to hide the latency.
template <class Factors>
HWY_INLINE float sum_products(size_t dims, Factors factors) {
  Vector even = hn::Zero(kFloats);
  Vector odd = even;
  for (size_t i = 0; i < dims; i += 2 * kLanes) {
    Vector a;
    Vector b;
    factors(i, a, b);
    even = hn::MulAdd(a, b, even);
    factors(i + kLanes, a, b);
    odd = hn::MulAdd(a, b, odd);
  }
  return hn::ReduceSum(kFloats, hn::Add(even, odd));
}

template <class Use>
HWY_INLINE auto with_values(const StoredVector& stored, Use use) {
  if (stored.bits == 8) return use(static_cast<const int8_t*>(stored.values));
  if (stored.bits == 16) return use(static_cast<const int16_t*>(stored.values));
  return use(static_cast<const float*>(stored.values));
}

void widen_halves(const void* halves, size_t count, float* out) {
  const hn::Rebind<hwy::float16_t, Floats> half;
  const auto widen = [&](size_t at, size_t lanes) HWY_ATTR {
    uint16_t bits[kLanes] = {};
    std::memcpy(bits, static_cast<const uint8_t*>(halves) + 2 * at, 2 * lanes);
    const auto raw = hn::LoadU(hn::Rebind<uint16_t, Floats>(), bits);
    hn::StoreN(hn::PromoteTo(kFloats, hn::BitCast(half, raw)), kFloats, out + at, lanes);
  };
  size_t at = 0;
  for (; at + kLanes <= count; at += kLanes) widen(at, kLanes);
  if (at < count) widen(at, count - at);
}

// Each stage puts the sums of adjacent pairs in the first half and their differences in the
// second. That is orthogonal for any even length, so nothing is padded to a power of two.
void mix(float* vector, const float* factors, size_t dims, int stages, float* scratch) {
  float* from = stages % 2 == 0 ? vector : scratch;
  float* to = stages % 2 == 0 ? scratch : vector;
  for (size_t i = 0; i < dims; i += kLanes) {
    hn::StoreU(hn::Mul(load(vector + i), load(factors + i)), kFloats, from + i);
  }
  for (int stage = 0; stage < stages; ++stage, std::swap(from, to)) {
    for (size_t i = 0; i < dims / 2; i += kLanes) {
      Vector even;
      Vector odd;
      hn::LoadInterleaved2(kFloats, from + 2 * i, even, odd);
      hn::StoreU(hn::Add(even, odd), kFloats, to + i);
      hn::StoreU(hn::Sub(even, odd), kFloats, to + dims / 2 + i);
    }
  }
}

float dot(const float* a, const float* b, size_t dims) {
  return sum_products(dims, [&](size_t i, Vector& left, Vector& right) HWY_ATTR {
    left = load(a + i);
    right = load(b + i);
  });
}

float subtract(const float* a, float weight, const float* b, size_t dims, float* out) {
  return sum_products(dims, [=](size_t i, Vector& left, Vector& right) HWY_ATTR {
    left = right = hn::NegMulAdd(hn::Set(kFloats, weight), load(b + i), load(a + i));
    hn::StoreU(left, kFloats, out + i);
  });
}

float subtract_stored(const float* point, const StoredVector& stored, const float* centre,
                      size_t dims, float* out) {
  const Vector weight = hn::Set(kFloats, stored.centre_weight);
  const Vector scale = hn::Set(kFloats, stored.scale);
  return with_values(stored, [=](const auto* values) HWY_ATTR {
    return sum_products(dims, [=](size_t i, Vector& left, Vector& right) HWY_ATTR {
      const Vector centred = hn::NegMulAdd(weight, load(centre + i), load(point + i));
      left = right = hn::NegMulAdd(scale, load(values + i), centred);
      hn::StoreU(left, kFloats, out + i);
    });
  });
}

void decode(const StoredVector& stored, const float* centre, size_t dims, float* out) {
  const Vector weight = hn::Set(kFloats, stored.centre_weight);
  const Vector scale = hn::Set(kFloats, stored.scale);
  with_values(stored, [=](const auto* values) HWY_ATTR {
    for (size_t i = 0; i < dims; i += kLanes) {
      const Vector scaled = hn::Mul(scale, load(values + i));
      hn::StoreU(hn::MulAdd(weight, load(centre + i), scaled), kFloats, out + i);
    }
  });
}

template <class T>
float round_to(const float* vector, size_t dims, T* out) {
  Vector largest = hn::Set(kFloats, 1e-30F);
  for (size_t i = 0; i < dims; i += kLanes) largest = hn::Max(largest, hn::Abs(load(vector + i)));
  const float scale = hn::ReduceMax(kFloats, largest) / std::numeric_limits<T>::max();
  const hn::Rebind<T, Floats> narrow;
  for (size_t i = 0; i < dims; i += kLanes) {
    const auto rounded = hn::NearestInt(hn::Mul(load(vector + i), hn::Set(kFloats, 1 / scale)));
    hn::StoreU(hn::DemoteTo(narrow, rounded), narrow, out + i);
  }
  return scale;
}

float quantize(const float* vector, size_t dims, int bits, void* out) {
  if (bits == 8) return round_to(vector, dims, static_cast<int8_t*>(out));
  if (bits == 16) return round_to(vector, dims, static_cast<int16_t*>(out));
  std::memcpy(out, vector, dims * sizeof(float));
  return 1;
}

// Bisects on the floats' bits. Counting a vector at a time beats the branches of nth_element.
size_t select_smallest(float* values, size_t count, size_t wanted, size_t limit, uint32_t* out) {
  const hn::RebindToSigned<Floats> ints;
  const auto below = [&](size_t at, int32_t bound) HWY_ATTR {
    return hn::Lt(hn::BitCast(ints, load(values + at)), hn::Set(ints, bound));
  };
  const auto collect = [&](size_t taken, auto accept) HWY_ATTR {
    for (size_t i = 0; i < count && taken < limit; i += kLanes) {
      taken += hn::CompressStore(hn::Iota(ints, static_cast<int32_t>(i)), accept(i), ints,
                                 reinterpret_cast<int32_t*>(out + taken));
    }
    return std::min(taken, limit);
  };
  std::fill_n(values + count, kLanes, std::bit_cast<float>(INT32_MAX));

  int32_t low = 0;           // fewer than `wanted` are below it
  int32_t high = INT32_MAX;  // enough are
  size_t under_high = count;
  while (under_high > limit && high - low > 1) {
    const int32_t middle = low + (high - low) / 2;
    auto counts = hn::Zero(ints);
    for (size_t i = 0; i < count; i += kLanes) {
      counts = hn::Sub(counts, hn::VecFromMask(ints, below(i, middle)));
    }
    const auto under = static_cast<size_t>(hn::ReduceSum(ints, counts));
    if (under < wanted) {
      low = middle;
    } else {
      high = middle;
      under_high = under;
    }
  }
  if (under_high <= limit) return collect(0, [&](size_t i) HWY_ATTR { return below(i, high); });
  // Too many are tied at `low`, so they only fill up.
  return collect(collect(0, [&](size_t i) HWY_ATTR { return below(i, low); }),
                 [&](size_t i) HWY_ATTR { return hn::AndNot(below(i, low), below(i, high)); });
}

void sort_positions(float* values, size_t count, uint32_t* order) {
  const hn::RebindToSigned<Floats> ints;
  std::fill_n(values + count, kLanes, 0.0F);
  for (size_t first = 0; first < count; first += kLanes) {
    const auto own = hn::BitCast(ints, load(values + first));
    const auto positions = hn::Iota(ints, static_cast<int32_t>(first));
    const auto other = [&](size_t i)
                           HWY_ATTR { return hn::BitCast(ints, hn::Set(kFloats, values[i])); };
    // Of equal values, the earlier comes first.
    auto ranks = hn::Set(ints, static_cast<int32_t>(first));
    size_t i = 0;
    for (; i < first; ++i) ranks = hn::Add(ranks, hn::VecFromMask(ints, hn::Lt(own, other(i))));
    for (; i < std::min(first + kLanes, count); ++i) {
      const auto is_earlier = hn::Lt(hn::Set(ints, static_cast<int32_t>(i)), positions);
      const auto ahead = hn::Or(hn::Lt(other(i), own), hn::And(hn::Eq(other(i), own), is_earlier));
      ranks = hn::Sub(ranks, hn::VecFromMask(ints, ahead));
    }
    for (; i < count; ++i) ranks = hn::Sub(ranks, hn::VecFromMask(ints, hn::Lt(other(i), own)));
    int32_t found[kLanes];
    hn::StoreU(ranks, ints, found);
    for (size_t lane = 0; lane < std::min(kLanes, count - first); ++lane) {
      order[found[lane]] = first + lane;
    }
  }
}

size_t occlude(Candidates in, size_t count, float near, const int16_t* dots, float to_cosine,
               float limit, Candidates out) {
  const hn::RebindToUnsigned<Floats> words;
  size_t left = 0;
  for (size_t i = 0; i < count; i += kLanes) {
    const auto numbers = hn::LoadU(words, in.numbers + i);
    const Vector far = load(in.lengths + i);
    const Vector rest = hn::NegMulAdd(hn::Set(kFloats, 2 * near * to_cosine), load(dots + i), far);
    const Vector between = hn::MulAdd(far, rest, hn::Set(kFloats, near * near));
    const Vector worst = hn::Max(load(in.occlusions + i), hn::Div(hn::Mul(far, far), between));
    const auto stays =
        hn::And(hn::And(hn::Gt(between, hn::Zero(kFloats)), hn::FirstN(kFloats, count - i)),
                hn::Le(worst, hn::Set(kFloats, limit)));
    hn::CompressStore(numbers, hn::RebindMask(words, stays), words, out.numbers + left);
    hn::CompressStore(far, stays, kFloats, out.lengths + left);
    left += hn::CompressStore(worst, stays, kFloats, out.occlusions + left);
  }
  return left;
}

}  // namespace pgdisk::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgdisk::simd {

HWY_EXPORT(widen_halves);
void widen_halves(const void* halves, size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(widen_halves)(halves, count, out);
}

HWY_EXPORT(mix);
void mix(float* vector, const float* factors, size_t dims, int stages, float* scratch) {
  HWY_DYNAMIC_DISPATCH(mix)(vector, factors, dims, stages, scratch);
}

HWY_EXPORT(dot);
float dot(const float* a, const float* b, size_t dims) {
  return HWY_DYNAMIC_DISPATCH(dot)(a, b, dims);
}

HWY_EXPORT(subtract);
float subtract(const float* a, float weight, const float* b, size_t dims, float* out) {
  return HWY_DYNAMIC_DISPATCH(subtract)(a, weight, b, dims, out);
}

HWY_EXPORT(subtract_stored);
float subtract_stored(const float* point, const StoredVector& stored, const float* centre,
                      size_t dims, float* out) {
  return HWY_DYNAMIC_DISPATCH(subtract_stored)(point, stored, centre, dims, out);
}

HWY_EXPORT(decode);
void decode(const StoredVector& stored, const float* centre, size_t dims, float* out) {
  HWY_DYNAMIC_DISPATCH(decode)(stored, centre, dims, out);
}

HWY_EXPORT(quantize);
float quantize(const float* vector, size_t dims, int bits, void* out) {
  return HWY_DYNAMIC_DISPATCH(quantize)(vector, dims, bits, out);
}

HWY_EXPORT(select_smallest);
size_t select_smallest(float* values, size_t count, size_t wanted, size_t limit, uint32_t* out) {
  return HWY_DYNAMIC_DISPATCH(select_smallest)(values, count, wanted, limit, out);
}

HWY_EXPORT(sort_positions);
void sort_positions(float* values, size_t count, uint32_t* order) {
  HWY_DYNAMIC_DISPATCH(sort_positions)(values, count, order);
}

HWY_EXPORT(occlude);
size_t occlude(Candidates in, size_t count, float near, const int16_t* dots, float to_cosine,
               float limit, Candidates out) {
  return HWY_DYNAMIC_DISPATCH(occlude)(in, count, near, dots, to_cosine, limit, out);
}

}  // namespace pgdisk::simd
#endif
