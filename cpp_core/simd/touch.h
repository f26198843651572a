#pragma once

#include <hwy/cache_control.h>

#include <cstddef>
#include <cstdint>

#include "simd/aligned.h"

namespace pgdisk::simd {

// Draws bytes into the CPU's cache. They need not be readable.
inline void touch(const uint8_t* bytes, size_t count) {
  for (size_t at = 0; at < count; at += kCacheLine) hwy::Prefetch(bytes + at);
  hwy::Prefetch(bytes + count - 1);
}

}  // namespace pgdisk::simd
