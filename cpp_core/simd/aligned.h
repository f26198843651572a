// Arrays that the kernels stream through. A load that straddles two cache lines costs double.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace pgdisk::simd {

inline constexpr size_t kCacheLine = 64;

// Highway's allocator would return null, not throw, when memory runs out.
template <class T>
struct LineAllocator {
  using value_type = T;

  LineAllocator() = default;
  template <class U>
  explicit LineAllocator(LineAllocator<U>) {}

  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{kCacheLine}));
  }
  void deallocate(T* values, size_t) { ::operator delete(values, std::align_val_t{kCacheLine}); }
  bool operator==(const LineAllocator&) const = default;
};

template <class T>
using Aligned = std::vector<T, LineAllocator<T>>;

}  // namespace pgdisk::simd
