#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>

#include "layout/codec.h"
#include "layout/geometry.h"
#include "samples.h"

namespace pgdisk::test {

using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

TEST_CASE("every dimension and option gives a record that fits a page", "[layout]") {
  const CoreMetric metric = GENERATE(CORE_METRIC_L2, CORE_METRIC_INNER_PRODUCT);
  const auto [neighbors, chunks] =
      GENERATE(table<int, int>({{32, 0}, {20, 1}, {96, 7}, {1538, 8000}}));
  for (int dims = 1; dims <= CORE_MAX_DIMENSIONS; ++dims) {
    CoreOptions options = options_for(metric, dims);
    options.max_neighbors = neighbors;
    options.max_chunks = chunks;
    options.update_combining = dims % 2 == 0;
    const Shape shape = Shape::choose(options);
    if (!shape.is_sound() || shape.max_degree < std::min(neighbors, 29)) {
      FAIL("dimensions: " << dims);
    }
  }
  const auto slots = [&](int dims) {
    return Shape::choose(options_for(metric, dims)).slots_per_page();
  };
  CHECK(std::vector{slots(128), slots(384), slots(768), slots(1536)} ==
        std::vector<size_t>{8, 4, 3, 2});
}

TEST_CASE("ids, blocks and offsets are right for two billion rows", "[layout]") {
  CoreOptions options = options_for(CORE_METRIC_L2, GENERATE(3, 128, 384, 16000));
  options.update_combining = GENERATE(false, true);
  const Shape shape = Shape::choose(options);
  const Geometry geometry(shape, 3);
  const uint64_t per_page = shape.slots_per_page();
  constexpr Id kRows = 2'000'000'000;
  REQUIRE(geometry.id_limit(geometry.max_blocks()) > kRows);
  REQUIRE(geometry.id_limit(UINT32_MAX) < kNoId);

  uint64_t previous = 0;
  for (Id id = kRows - 3 * Geometry::kIdsPerMap; id <= kRows; ++id) {
    const Slot slot = geometry.home_slot(id);
    const uint32_t block = geometry.block_of(slot);
    const uint64_t position = uint64_t{block} * CORE_PAGE_BYTES + geometry.offset_of(slot);
    REQUIRE(position >= previous + shape.slot_bytes);
    REQUIRE(geometry.first_slot(block) == slot - slot % per_page);
    REQUIRE(id < geometry.id_limit(block + 1));
    REQUIRE(!geometry.is_map(block));
    if (geometry.has_map()) {
      REQUIRE(geometry.first_id_of_group(block) == id - id % Geometry::kIdsPerMap);
    }
    previous = position;
  }
  const double pages =
      static_cast<double>(kRows) / static_cast<double>(per_page) * (geometry.has_map() ? 2 : 1);
  CHECK_THAT(static_cast<double>(previous) / CORE_PAGE_BYTES, WithinRel(pages, 0.01));
}

TEST_CASE("the rotation keeps distances, and spreads a single value out", "[quantize]") {
  const size_t dims = GENERATE(1, 17, 128, 240, 1000);
  const Space space(CORE_METRIC_L2, CORE_ELEMENT_FLOAT32, dims);
  Generator generator(1);
  const Vector a = gaussian(generator, dims);
  Vector unit(dims);
  unit.back() = 1;
  const auto image_of = [&](const Vector& vector) {
    simd::Aligned<float> point;
    REQUIRE(space.map(vector.data(), Role::kRow, point) == Placement::kInGraph);
    return Vector(point.data(), point.data() + space.dims());
  };
  const Vector unit_image = image_of(unit);
  CHECK_THAT(distance(CORE_METRIC_L2, image_of(a), unit_image),
             WithinRel(distance(CORE_METRIC_L2, a, unit), 1e-5));
  for (const float value : unit_image) REQUIRE(std::abs(value) < 5 / std::sqrt(space.dims()));
}

TEST_CASE("edge codes give unbiased cosines", "[quantize]") {
  const Codec codec(Shape::choose(options_for(CORE_METRIC_L2, GENERATE(32, 128, 384, 768, 3072))));
  const size_t dims = codec.dims();
  Generator generator(2);
  constexpr int kTrials = 300;
  double sum = 0;
  double squares = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Vector edge = gaussian(generator, dims);
    Vector query = gaussian(generator, dims);
    simd::subtract(query.data(), -1, edge.data(), dims, query.data());
    Offsets offsets(dims);
    offsets.add(edge.data(), simd::dot(edge.data(), edge.data(), dims));
    offsets.add(query.data(), simd::dot(query.data(), query.data(), dims));
    std::vector<uint8_t> code(codec.codebook().code_bytes() + simd::kCodeOverread);
    codec.codebook().encode(offsets[0].direction, code.data());
    float estimate = 0;
    codec.codebook().estimate_cosines(offsets[1].direction, code.data(), 0, 1, &estimate);
    const double error = estimate - (1 - distance(CORE_METRIC_COSINE, edge, query));
    sum += error;
    squares += error * error;
  }
  CHECK_THAT(sum / kTrials, WithinAbs(0, 0.02));
  CHECK(std::sqrt(squares / kTrials) < 1.2 / std::sqrt(4.0 * codec.shape().chunks));
}

}  // namespace pgdisk::test
