// Every SIMD target that this machine has, against plain loops.
#include <hwy/targets.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <numeric>

#include "build/packed_offsets.h"
#include "quantize/offsets.h"
#include "samples.h"
#include "simd/codes.h"
#include "simd/directions.h"
#include "simd/floats.h"

namespace pgdisk::test {
namespace {

using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

// Dispatch falls back to the next target that was compiled, so each of those gets its turn.
std::vector<int64_t> target_masks() {
  std::vector<int64_t> masks;
  for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) masks.push_back(left);
  return masks;
}

class UsingTargets {
 public:
  explicit UsingTargets(int64_t mask) { hwy::SetSupportedTargetsForTest(mask); }
  UsingTargets(const UsingTargets&) = delete;
  ~UsingTargets() { hwy::SetSupportedTargetsForTest(0); }
};

Offsets random_offsets(Generator& generator, size_t count, size_t dims) {
  Offsets offsets(dims);
  for (size_t i = 0; i < count; ++i) {
    const Vector vector = gaussian(generator, dims);
    offsets.add(vector.data(), simd::dot(vector.data(), vector.data(), dims));
  }
  return offsets;
}

int plain_dot(const uint8_t* a, const uint8_t* b, size_t dims) {
  int sum = 0;
  for (size_t i = 0; i < dims; ++i) {
    sum += (a[i] - simd::kDirectionZero) * (b[i] - simd::kDirectionZero);
  }
  return sum;
}

}  // namespace

TEST_CASE("float kernels match plain loops", "[simd]") {
  const UsingTargets targets(GENERATE(from_range(target_masks())));
  const size_t dims = GENERATE(16, 48, 784);
  Generator generator(1);
  const Vector a = gaussian(generator, dims);
  const Vector centre = gaussian(generator, dims);
  Vector out(dims);
  CHECK_THAT(simd::dot(a.data(), centre.data(), dims),
             WithinAbs(std::inner_product(a.begin(), a.end(), centre.begin(), 0.0), 1e-3));

  for (const int bits : {8, 16, 32}) {
    Vector values(dims);
    const simd::StoredVector stored{values.data(), bits,
                                    simd::quantize(a.data(), dims, bits, values.data()), 0.5F};
    const double tolerance = 1e-5 + (bits == 32 ? 0 : stored.scale * 0.501);
    simd::decode(stored, centre.data(), dims, out.data());
    for (size_t i = 0; i < dims; ++i) {
      REQUIRE_THAT(out[i], WithinAbs(a[i] + centre[i] / 2, tolerance));
    }
    const float square = simd::subtract_stored(a.data(), stored, centre.data(), dims, out.data());
    for (size_t i = 0; i < dims; ++i) REQUIRE_THAT(out[i], WithinAbs(-centre[i] / 2, tolerance));
    CHECK_THAT(square,
               WithinRel(std::inner_product(out.begin(), out.end(), out.begin(), 0.0), 1e-4));
  }

  Vector expected(dims);
  for (size_t i = 0; i < dims / 2; ++i) {
    const float even = a[2 * i] * centre[2 * i];
    const float odd = a[2 * i + 1] * centre[2 * i + 1];
    expected[i] = even + odd;
    expected[dims / 2 + i] = even - odd;
  }
  Vector mixed = a;
  simd::mix(mixed.data(), centre.data(), dims, 1, out.data());
  for (size_t i = 0; i < dims; ++i) REQUIRE_THAT(mixed[i], WithinAbs(expected[i], 1e-5));
}

TEST_CASE("halves widen exactly, subnormal ones too", "[simd]") {
  const UsingTargets targets(GENERATE(from_range(target_masks())));
  const std::vector<uint16_t> halves = {0x3c00, 0xc000, 0x7bff, 0x0001, 0,
                                        0x3555, 0x3800, 0x4200, 0xbc00};
  Vector out(halves.size() + 1, 7);
  simd::widen_halves(halves.data(), halves.size(), out.data());
  CHECK(out == Vector{1, -2, 65504, 0x1p-24F, 0, 0x1.554p-2F, 0.5F, 3, -1, 7});
}

TEST_CASE("selecting and sorting agree with std::sort, ties included", "[simd]") {
  const UsingTargets targets(GENERATE(from_range(target_masks())));
  const size_t count = GENERATE(0, 5, 100, 333, 1500);
  const size_t distinct = GENERATE(3, 1000);
  Generator generator(2);
  Vector values(count + simd::kDimensionUnit);
  for (float& value : values) value = static_cast<float>(generator() % distinct);
  std::vector<uint32_t> expected(count);
  std::iota(expected.begin(), expected.end(), 0);
  std::ranges::stable_sort(expected, {}, [&](uint32_t i) { return values[i]; });

  std::vector<uint32_t> found(count);
  simd::sort_positions(values.data(), count, found.data());
  CHECK(found == expected);

  found.resize(25 + simd::kDimensionUnit);
  found.resize(simd::select_smallest(values.data(), count, 20, 25, found.data()));
  REQUIRE(found.size() >= std::min<size_t>(count, 20));
  REQUIRE(found.size() <= 25);
  std::ranges::sort(found, {}, [&](uint32_t i) { return values[i]; });
  for (size_t i = 0; i < found.size(); ++i) CHECK(values[found[i]] == values[expected[i]]);
}

TEST_CASE("dots, packed offsets and occlusion match plain loops", "[simd]") {
  const UsingTargets targets(GENERATE(from_range(target_masks())));
  const size_t dims = GENERATE(16, 112, 1536);
  constexpr size_t kCount = 37;
  constexpr size_t kRoom = kCount + simd::kDimensionUnit;
  Generator generator(3);
  const Offsets offsets = random_offsets(generator, kCount, dims);
  const auto between = [&](size_t i, size_t j) {
    const double a = offsets[i].length;
    const double b = offsets[j].length;
    const int dot = plain_dot(offsets[i].direction, offsets[j].direction, dims);
    return a * a + b * b - 2 * a * b * dot * offsets.to_cosine();
  };

  PackedOffsets packed;
  packed.pack(offsets);
  Vector matrix;
  packed.distances(offsets, matrix);
  for (size_t i = 0; i < kCount; ++i) {
    for (size_t j = 0; j < kCount; ++j) {
      REQUIRE_THAT(matrix[i * packed.width() + j], WithinAbs(std::abs(between(i, j)), 0.01));
    }
  }

  std::vector<uint32_t> numbers(kRoom);
  std::iota(numbers.begin(), numbers.end(), 1);
  std::vector<int16_t> dots(kRoom);
  offsets.dots(0, numbers.data(), kCount - 1, dots.data());
  Vector lengths(kRoom);
  std::vector<uint32_t> expected;
  for (size_t i = 1; i < kCount; ++i) {
    REQUIRE(dots[i - 1] == plain_dot(offsets[0].direction, offsets[i].direction, dims));
    lengths[i - 1] = offsets[i].length;
    if (offsets[i].length * offsets[i].length <= between(0, i) / 2) expected.push_back(i);
  }
  Vector occlusions(kRoom);
  const simd::Candidates open{numbers.data(), lengths.data(), occlusions.data()};
  numbers.resize(simd::occlude(open, kCount - 1, offsets[0].length, dots.data(),
                               offsets.to_cosine(), 0.5F, open));
  CHECK(numbers == expected);
}

TEST_CASE("encoding and fast scan match plain loops", "[simd]") {
  const UsingTargets targets(GENERATE(from_range(target_masks())));
  const auto [chunks, chunk_dims] =
      GENERATE(table<size_t, size_t>({{2, 8}, {38, 3}, {88, 4}, {256, 12}}));
  const size_t pairs = divide_up(chunk_dims, 2);
  Generator generator(4);
  const Offsets offsets = random_offsets(generator, 1, round_up(chunks * chunk_dims, 16));
  const uint8_t* direction = offsets[0].direction;
  std::vector<int8_t> values(chunks * pairs * 32);
  for (int8_t& value : values) value = static_cast<int8_t>(generator() % 41 - 20);
  std::vector<int16_t> biases(chunks * 16);
  for (int16_t& bias : biases) bias = static_cast<int16_t>(generator() % 4000);

  const simd::Centroids centroids{values.data(), chunks, chunk_dims};
  std::vector<uint8_t> tables(chunks * 16);
  std::vector<uint8_t> code(chunks / 2);
  simd::make_tables(centroids, biases.data(), 4, direction, tables.data());
  simd::encode(centroids, biases.data(), direction, code.data());
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    int best = INT16_MIN;
    for (size_t centroid = 0; centroid < 16; ++centroid) {
      int score = biases[chunk * 16 + centroid];
      for (size_t dim = 0; dim < 2 * pairs; ++dim) {
        score += direction[chunk * chunk_dims + dim] *
                 values[((chunk * pairs + dim / 2) * 16 + centroid) * 2 + dim % 2];
      }
      REQUIRE(tables[chunk * 16 + centroid] == std::clamp(score >> 4, 0, 255));
      best = std::max(best, (score & -16) | static_cast<int>(centroid));
    }
    REQUIRE((code[chunk / 2] >> (chunk % 2 * 4) & 15) == (best & 15));
  }

  for (const size_t count : {1, 32, 45}) {
    const size_t stride = chunks / 2 + 6;
    std::vector<uint8_t> codes((count - 1) * stride + chunks / 2 + simd::kCodeOverread);
    for (uint8_t& byte : codes) byte = generator();
    std::vector<uint16_t> sums(64);
    simd::scan_codes(tables.data(), chunks, codes.data(), stride, count, sums.data());
    for (size_t i = 0; i < count; ++i) {
      int sum = 0;
      for (size_t chunk = 0; chunk < chunks; ++chunk) {
        sum += tables[chunk * 16 + (codes[i * stride + chunk / 2] >> (chunk % 2 * 4) & 15)];
      }
      REQUIRE(sums[i] == sum);
    }
  }
}

}  // namespace pgdisk::test
