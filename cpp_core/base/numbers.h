// Bit-level views of numbers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

namespace pgdisk {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr size_t divide_up(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return divide_up(value, unit) * unit; }

template <class T>
T load_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store_unaligned(T value, void* to) {
  std::memcpy(to, &value, sizeof value);
}

// bfloat16: float's range with 8 bits of precision.
inline uint16_t to_bfloat(float value) {
  return static_cast<uint16_t>((std::bit_cast<uint32_t>(value) + 0x8000U) >> 16);
}
inline float from_bfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// A float and a 32-bit tag in one integer that sorts by the float. Unlike floats, these have a
// total order, so a NaN from a damaged page cannot derail a sort.
class Ranked {
 public:
  Ranked() = default;
  explicit Ranked(int64_t bits) : bits_(bits) {}
  Ranked(float value, uint32_t tag)
      : bits_(static_cast<int64_t>(uint64_t{mirror(std::bit_cast<uint32_t>(value))} << 32 | tag)) {}

  float value() const { return std::bit_cast<float>(mirror(static_cast<uint32_t>(bits_ >> 32))); }
  uint32_t tag() const { return static_cast<uint32_t>(bits_); }
  int64_t bits() const { return bits_; }
  auto operator<=>(const Ranked&) const = default;

 private:
  static uint32_t mirror(uint32_t bits) { return bits ^ ((0U - (bits >> 31)) >> 1); }

  int64_t bits_;
};

}  // namespace pgdisk
