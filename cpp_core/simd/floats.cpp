#include "simd/floats.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "simd/aligned.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/floats.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgdisk::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

using Floats = hn::CappedTag<float, kDimensionUnit>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr hn::RebindToSigned<Floats> kInts;
constexpr hn::RebindToUnsigned<Floats> kWords;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

template <class T>
HWY_INLINE Vector load(const T* from) {
  if constexpr (hwy::IsSame<T, float>()) {
    return hn::LoadU(kFloats, from);
  } else {
    const auto narrow = hn::LoadU(hn::Rebind<T, Floats>(), from);
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, narrow));
  }
}

// Sums a(i) * b(i) over the pairs that `factors` gives, in two chains to hide the latency.
template <class Factors>
HWY_INLINE float sum_products(size_t dims, Factors factors) {
  Vector even = hn::Zero(kFloats);
  Vector odd = even;
  const auto add = [&](size_t at, Vector& sum) HWY_ATTR {
    Vector a;
    Vector b;
    factors(at, a, b);
    sum = hn::MulAdd(a, b, sum);
  };
  for (size_t i = 0; i < dims; i += 2 * kLanes) {
    add(i, even);
    if (kLanes < kDimensionUnit || i + kLanes < dims) add(i + kLanes, odd);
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
  const hn::CappedTag<float, kDimensionUnit / 2> pairs;
  for (int stage = 0; stage < stages; ++stage, std::swap(from, to)) {
    for (size_t i = 0; i < dims / 2; i += hn::Lanes(pairs)) {
      hn::Vec<decltype(pairs)> even;
      hn::Vec<decltype(pairs)> odd;
      hn::LoadInterleaved2(pairs, from + 2 * i, even, odd);
      hn::StoreU(hn::Add(even, odd), pairs, to + i);
      hn::StoreU(hn::Sub(even, odd), pairs, to + dims / 2 + i);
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

// Stores the chosen lanes, and rubbish up to a whole vector. Some processors run the instruction
// that stores only those lanes a hundred times slower.
template <class Tag, class Mask>
HWY_INLINE size_t store_chosen(hn::Vec<Tag> values, Mask chosen, Tag tag, hn::TFromD<Tag>* out) {
  hn::StoreU(hn::Compress(values, hn::RebindMask(tag, chosen)), tag, out);
  return hn::CountTrue(tag, hn::RebindMask(tag, chosen));
}

// Values that are not negative compare as their bits do.
HWY_INLINE auto is_below(const float* values, int32_t bound) {
  return hn::Lt(hn::BitCast(kInts, load(values)), hn::Set(kInts, bound));
}

// Fewer values than wanted are below `low`, and enough are below `high`.
struct Cut {
  int32_t low;
  int32_t high;
  size_t under_high;
};

// Bisects until at most `limit` values are below the cut, or the others are tied. Counting a vector
// at a time beats the branches of nth_element.
Cut find_cut(const float* values, size_t count, size_t wanted, size_t limit, int32_t guess) {
  Cut cut{0, INT32_MAX, count};
  while (cut.under_high > limit && cut.high - cut.low > 1) {
    auto counts = hn::Zero(kInts);
    for (size_t i = 0; i < count; i += kLanes) {
      counts = hn::Sub(counts, hn::VecFromMask(kInts, is_below(values + i, guess)));
    }
    const auto under = static_cast<size_t>(hn::ReduceSum(kInts, counts));
    cut = under < wanted ? Cut{guess, cut.high, cut.under_high} : Cut{cut.low, guess, under};
    guess = cut.low + (cut.high - cut.low) / 2;
  }
  return cut;
}

// Few of the smallest values share a column, so the columns' minima have nearly the same cut.
int32_t guess_cut(const float* values, size_t count, size_t wanted) {
  constexpr size_t kColumns = 256;
  constexpr int32_t kMiddle = INT32_MAX / 2;
  if (count < 2 * kColumns || wanted > kColumns / 2) return kMiddle;
  alignas(kCacheLine) float minima[kColumns];
  for (size_t column = 0; column < kColumns; column += kLanes) {
    auto least = hn::Set(kInts, INT32_MAX);
    for (size_t i = column; i < count; i += kColumns) {
      least = hn::Min(least, hn::BitCast(kInts, load(values + i)));
    }
    hn::Store(hn::BitCast(kFloats, least), kFloats, minima + column);
  }
  return find_cut(minima, kColumns, wanted, wanted + wanted / 16, kMiddle).high;
}

size_t select_smallest(float* values, size_t count, size_t wanted, size_t limit, uint32_t* out) {
  const auto collect = [&](size_t taken, auto accept) HWY_ATTR {
    for (size_t i = 0; i < count && taken < limit; i += kLanes) {
      taken += store_chosen(hn::Iota(kWords, i), accept(values + i), kWords, out + taken);
    }
    return std::min(taken, limit);
  };
  std::fill_n(values + count, kLanes, std::bit_cast<float>(INT32_MAX));

  const Cut cut = find_cut(values, count, wanted, limit, guess_cut(values, count, wanted));
  const auto below_low = [&](const float* at) HWY_ATTR { return is_below(at, cut.low); };
  const auto below_high = [&](const float* at) HWY_ATTR { return is_below(at, cut.high); };
  if (cut.under_high <= limit) return collect(0, below_high);
  // Too many are tied at `low`, so they only fill up.
  return collect(collect(0, below_low), [&](const float* at) HWY_ATTR {
    return hn::AndNot(below_low(at), below_high(at));
  });
}

void sort_positions(float* values, size_t count, uint32_t* order) {
  std::fill_n(values + count, kLanes, 0.0F);
  for (size_t first = 0; first < count; first += kLanes) {
    const auto own = hn::BitCast(kInts, load(values + first));
    const auto positions = hn::Iota(kInts, static_cast<int32_t>(first));
    const auto other = [&](size_t i)
                           HWY_ATTR { return hn::BitCast(kInts, hn::Set(kFloats, values[i])); };
    // Of equal values, the earlier comes first.
    auto ranks = hn::Set(kInts, static_cast<int32_t>(first));
    size_t i = 0;
    for (; i < first; ++i) ranks = hn::Add(ranks, hn::VecFromMask(kInts, hn::Lt(own, other(i))));
    for (; i < std::min(first + kLanes, count); ++i) {
      const auto is_earlier = hn::Lt(hn::Set(kInts, static_cast<int32_t>(i)), positions);
      const auto ahead = hn::Or(hn::Lt(other(i), own), hn::And(hn::Eq(other(i), own), is_earlier));
      ranks = hn::Sub(ranks, hn::VecFromMask(kInts, ahead));
    }
    for (; i < count; ++i) ranks = hn::Sub(ranks, hn::VecFromMask(kInts, hn::Lt(other(i), own)));
    int32_t found[kLanes];
    hn::StoreU(ranks, kInts, found);
    for (size_t lane = 0; lane < std::min(kLanes, count - first); ++lane) {
      order[found[lane]] = first + lane;
    }
  }
}

size_t occlude(Candidates in, size_t count, float near, const int16_t* dots, float to_cosine,
               float limit, Candidates out) {
  size_t left = 0;
  for (size_t i = 0; i < count; i += kLanes) {
    const auto numbers = hn::LoadU(kWords, in.numbers + i);
    const Vector far = load(in.lengths + i);
    const Vector rest = hn::NegMulAdd(hn::Set(kFloats, 2 * near * to_cosine), load(dots + i), far);
    const Vector between = hn::MulAdd(far, rest, hn::Set(kFloats, near * near));
    const Vector worst = hn::Max(load(in.occlusions + i), hn::Div(hn::Mul(far, far), between));
    const auto stays =
        hn::And(hn::And(hn::Gt(between, hn::Zero(kFloats)), hn::FirstN(kFloats, count - i)),
                hn::Le(worst, hn::Set(kFloats, limit)));
    store_chosen(numbers, stays, kWords, out.numbers + left);
    store_chosen(far, stays, kFloats, out.lengths + left);
    left += store_chosen(worst, stays, kFloats, out.occlusions + left);
  }
  return left;
}

}  // namespace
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
