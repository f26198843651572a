// Bytes that a resize leaves unset, for buffers that are filled straight afterwards.
#pragma once

#include <cstdint>
#include <vector>

#include "simd/aligned.h"

namespace pgdisk {

template <class T>
struct UnsetAllocator : simd::LineAllocator<T> {
  template <class U>
  struct rebind {
    using other = UnsetAllocator<U>;
  };

  static void construct(T* /*place*/) {}
};

using UnsetBytes = std::vector<uint8_t, UnsetAllocator<uint8_t>>;

}  // namespace pgdisk
