// SplitMix64. The disk format depends on this sequence, through the rotation's signs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/numbers.h"

namespace pgdisk {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31);
  }

  uint64_t below(uint64_t limit) { return next() % limit; }

 private:
  uint64_t state_;
};

// Stored on the metapage, so it must never change either.
inline uint64_t hash_bytes(std::span<const uint8_t> bytes, uint64_t hash = 0) {
  size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    hash = Random(hash ^ load_unaligned<uint64_t>(&bytes[at])).next();
  }
  for (; at < bytes.size(); ++at) hash = Random(hash ^ bytes[at]).next();
  return hash;
}

}  // namespace pgdisk
