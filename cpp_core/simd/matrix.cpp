#include "simd/matrix.h"

#include <algorithm>

#include "simd/floats.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/matrix.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgdisk::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

using Floats = hn::CappedTag<float, kDimensionUnit>;

HWY_INLINE hn::Vec<Floats> load(const float* values) { return hn::LoadU(Floats(), values); }
HWY_INLINE hn::Vec<Floats> load(const int16_t* values) {
  const auto shorts = hn::LoadU(hn::Rebind<int16_t, Floats>(), values);
  return hn::ConvertTo(Floats(), hn::PromoteTo(hn::RebindToSigned<Floats>(), shorts));
}

// Four rows at a time share each load of the vector, and their sums do not wait for one another.
template <class Value>
HWY_INLINE void multiply_rows(const Value* rows, size_t count, const float* vector, size_t dims,
                              float* out) {
  const Floats floats;
  for (size_t first = 0; first < count; first += 4) {
    const auto row = [&](size_t i) { return std::min(first + i, count - 1); };
    auto a = hn::Zero(floats);
    auto b = a;
    auto c = a;
    auto d = a;
    for (size_t at = 0; at < dims; at += hn::Lanes(floats)) {
      const auto own = load(vector + at);
      a = hn::MulAdd(load(rows + row(0) * dims + at), own, a);
      b = hn::MulAdd(load(rows + row(1) * dims + at), own, b);
      c = hn::MulAdd(load(rows + row(2) * dims + at), own, c);
      d = hn::MulAdd(load(rows + row(3) * dims + at), own, d);
    }
    out[row(0)] = hn::ReduceSum(floats, a);
    out[row(1)] = hn::ReduceSum(floats, b);
    out[row(2)] = hn::ReduceSum(floats, c);
    out[row(3)] = hn::ReduceSum(floats, d);
  }
}

void multiply_floats(const float* rows, size_t count, const float* vector, size_t dims,
                     float* out) {
  multiply_rows(rows, count, vector, dims, out);
}

void multiply_shorts(const int16_t* rows, size_t count, const float* vector, size_t dims,
                     float* out) {
  multiply_rows(rows, count, vector, dims, out);
}

}  // namespace
}  // namespace pgdisk::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgdisk::simd {

HWY_EXPORT(multiply_floats);
void multiply(const float* rows, size_t count, const float* vector, size_t dims, float* out) {
  HWY_DYNAMIC_DISPATCH(multiply_floats)(rows, count, vector, dims, out);
}

HWY_EXPORT(multiply_shorts);
void multiply(const int16_t* rows, size_t count, const float* vector, size_t dims, float* out) {
  HWY_DYNAMIC_DISPATCH(multiply_shorts)(rows, count, vector, dims, out);
}

}  // namespace pgdisk::simd
#endif
