#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "samples.h"

namespace pgdisk::test {
namespace {

constexpr size_t kLittleMemory = size_t{1} << 20;
constexpr int kDims = 500;

MemoryHost table_of(const std::vector<Vector>& points) {
  MemoryHost host(options_for(CORE_METRIC_L2, kDims));
  for (const Vector& point : points) host.add_to_table(point);
  return host;
}

}  // namespace

TEST_CASE("the smallest tables", "[build]") {
  Generator generator(1);
  for (size_t count = 0; count <= 40; count += count < 4 ? 1 : 9) {
    std::vector<Vector> points;
    while (points.size() < count) points.push_back(gaussian(generator, 8));
    MemoryHost host = built(options_for(CORE_METRIC_COSINE, 8), points);
    host.insert(gaussian(generator, 8));
    CHECK(host.verify() == host.live_rows());
    CHECK(recall(host, {gaussian(generator, 8)}, 10) == 1);
  }
}

TEST_CASE("a build beyond memory, of skewed data, loses nothing", "[build][slow]") {
  Generator generator(2);
  std::vector<Vector> points = clusters(generator, 10'000, kDims, 10);
  const std::vector<Vector> queries = queries_near(generator, points, 20);
  points.insert(points.end(), 12'000, points[77]);
  MemoryHost host = table_of(points);
  host.build(kLittleMemory, 2);
  CHECK(host.bytes_spilled > 0);
  CHECK(host.open_files() == 0);
  CHECK(host.verify() == host.live_rows());
  CHECK(host.stats().nodes == 10'000);
  CHECK(host.stats().options.train_codebook);
  CHECK(recall(host, queries, 10) >= 0.95);
}

TEST_CASE("threads do not change the result", "[build]") {
  Generator generator(3);
  MemoryHost host = table_of(clusters(generator, 1500, kDims, 3));
  host.build(size_t{1} << 30, 1);
  const auto alone = host.pages;
  host.build(size_t{1} << 30, 3);
  CHECK(host.bytes_spilled == 0);
  CHECK((host.pages == alone));
}

TEST_CASE("a build can be cancelled in any phase", "[build]") {
  Generator generator(4);
  MemoryHost host = table_of(clusters(generator, 800, kDims, 4));
  size_t yields = 0;
  size_t cancel_at = SIZE_MAX;
  host.at_yield = [&] {
    if (yields++ == cancel_at) throw ServerError{};
  };
  // With several threads, the number of yields depends on who takes which task.
  host.build(size_t{1} << 30, 3);
  const size_t total = yields / 2;
  for (cancel_at = 0; cancel_at < total; cancel_at += 1 + cancel_at / 2) {
    yields = 0;
    CHECK_THROWS_AS(host.build(size_t{1} << 30, 3), CoreFailure);
    CHECK(yields == cancel_at + 1);
  }
}

}  // namespace pgdisk::test
