#pragma once

#include <hwy/cache_control.h>

#include <cstddef>
#include <cstdint>

namespace pgdisk::simd {

// Draws bytes into the CPU's cache. They need not be readable.
inline void touch(const uint8_t* bytes, size_t count) {
  constexpr size_t kCacheLine = 64;
  for (size_t at = 0; at < count; at += kCacheLine) hwy::Prefetch(bytes + at);
  hwy::Prefetch(bytes + count - 1);
}

}  // namespace pgdisk::simd
