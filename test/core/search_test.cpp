#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "matches.h"
#include "samples.h"

namespace pgdisk::test {
namespace {

auto metrics() {
  return Catch::Generators::values({CORE_METRIC_L2, CORE_METRIC_COSINE, CORE_METRIC_INNER_PRODUCT});
}
auto makers() { return Catch::Generators::values({&built, &grown}); }

}  // namespace

TEST_CASE("recall is high for every metric, built or grown", "[search][slow]") {
  Generator generator(1);
  const std::vector<Vector> points = clusters(generator, 3000, 48, 20);
  MemoryHost host = GENERATE(makers())(options_for(GENERATE(metrics()), 48), points);
  const std::vector<Vector> queries = queries_near(generator, points, 30);
  for (const size_t k : {1, 10, 100}) CHECK(recall(host, queries, k) >= 0.95);
  CHECK(recall(host, queries, 10, {.order = CORE_ORDER_STRICT}) >= 0.95);
  host.is_cold = true;
  CHECK(recall(host, queries, 10) >= 0.95);
  CHECK(host.last_scan.sequential_passes == 0);
}

TEST_CASE("recall is high on data with no structure, also past a filter", "[search][slow]") {
  Generator generator(11);
  std::vector<Vector> points(8000);
  for (Vector& point : points) point = gaussian(generator, 64);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 64), points);

  const CoreRow one_in = GENERATE(1, 2, 10);
  const auto passes = [&](CoreRow row) { return row % one_in == 0; };
  constexpr size_t kQueries = 40;
  size_t found = 0;
  for (size_t i = 0; i < kQueries; ++i) {
    const Vector query = gaussian(generator, 64);
    const std::vector<CoreRow> truth = host.search(query, 10, {.order = CORE_ORDER_EXACT}, passes);
    found += count_matches(truth, host.search(query, 10, {.hint = 10 * one_in}, passes));
  }
  CHECK(found >= kQueries * 10 * 95 / 100);
}

TEST_CASE("few and many dimensions", "[search]") {
  const int dims = GENERATE(1, 3, 200, 5000);
  CAPTURE(dims);
  Generator generator(2);
  const std::vector<Vector> points = clusters(generator, dims > 1000 ? 300 : 2000, dims, 5);
  MemoryHost host = built(options_for(CORE_METRIC_L2, dims), points);
  CHECK(recall(host, queries_near(generator, points, dims > 1000 ? 20 : 100), 10) >= 0.95);
}

TEST_CASE("a scan read to its end has every row once, in any memory", "[search]") {
  Generator generator(3);
  const std::vector<Vector> points = awkward_points(generator, 24);
  MemoryHost host = GENERATE(makers())(options_for(GENERATE(metrics()), 24), points);
  REQUIRE(host.verify() == host.live_rows());

  const Vector ordinary = gaussian(generator, 24);
  for (const Vector& query :
       {ordinary, points.back(), scaled(ordinary, 1e20F), scaled(ordinary, 0), Vector()}) {
    for (const size_t memory : {size_t{4} << 10, size_t{1} << 20}) {
      const auto scan = [&](CoreOrder order) {
        return host.search(query, SIZE_MAX, {.order = order, .memory_bytes = memory, .hint = 10});
      };
      std::vector<CoreRow> relaxed = scan(CORE_ORDER_RELAXED);
      std::ranges::sort(relaxed);
      REQUIRE(relaxed == host.live_rows());
      REQUIRE(keys_of(host, scan(CORE_ORDER_EXACT), query) == exact_keys(host, query));
      const std::vector<SortKey> strict = keys_of(host, scan(CORE_ORDER_STRICT), query);
      REQUIRE(std::ranges::is_sorted(strict));
      REQUIRE(strict.size() + host.last_scan.rows_dropped == points.size());
      CHECK(strict.size() >= points.size() * 99 / 100);
    }
    CAPTURE(host.options.metric, query);
    CHECK(recall(host, {query}, 20) >= 0.9);
    CHECK(recall(host, {query}, 1300) >= 0.99);
  }
}

TEST_CASE("data far from the origin or finer than its rounding costs only time", "[search][slow]") {
  const auto [spread, offset] = GENERATE(table<float, float>({{1, 1e4F}, {1e-3F, 0}, {1e-5F, 0}}));
  CAPTURE(spread, offset);
  Generator generator(4);
  std::vector<Vector> points = clusters(generator, 1500, 160, 5, spread);
  for (Vector& point : points) point = scaled(point, 1, offset);
  MemoryHost host = GENERATE(makers())(options_for(CORE_METRIC_L2, 160), points);
  CHECK(recall(host, queries_near(generator, points, 20), 10) >= 0.95);
}

TEST_CASE("inner product with uneven norms, and with no positive product", "[search][slow]") {
  Generator generator(5);
  std::vector<Vector> points = clusters(generator, 3000, 32, 10);
  const float offset = GENERATE(0.0F, 5.0F);
  for (Vector& point : points) {
    point = scaled(scaled(point, 1, offset), std::exp(gaussian(generator, 1)[0]));
  }
  MemoryHost host = GENERATE(makers())(options_for(CORE_METRIC_INNER_PRODUCT, 32), points);
  for (const float factor : {1.0F, 0.01F, -1.0F}) {
    std::vector<Vector> queries = queries_near(generator, points, 20);
    for (Vector& query : queries) query = scaled(query, factor);
    CHECK(recall(host, queries, 10) >= 0.95);
  }
}

TEST_CASE("outliers are found", "[search][slow]") {
  Generator generator(9);
  std::vector<Vector> points = clusters(generator, 3000, 32, 10);
  std::vector<Vector> outliers;
  for (size_t i = 0; i < 60; ++i) {
    outliers.push_back(gaussian(generator, 32, i % 2 == 0 ? 10 : 1000));
    points[i * 50] = outliers.back();
  }
  MemoryHost host = GENERATE(makers())(options_for(CORE_METRIC_L2, 32), points);
  CHECK(recall(host, outliers, 1) == 1);
}

TEST_CASE("equal vectors share a node, and are read only as far as needed", "[search][slow]") {
  Generator generator(6);
  std::vector<Vector> points = clusters(generator, 3000, 16, 3);
  points.insert(points.begin() + 1000, 5000, points[1000]);
  MemoryHost host = GENERATE(makers())(options_for(CORE_METRIC_L2, 16), points);
  CHECK(host.stats().nodes == 3000);
  CHECK(recall(host, {points[1000]}, 10) == 1);
  CHECK(host.last_scan.hops < 30);
  CHECK(host.last_scan.rechecks == 0);
  CHECK(recall(host, {points[1000]}, 5010) > 0.999);
}

TEST_CASE("an explicit pool is obeyed, and without resuming it ends the scan", "[search]") {
  Generator generator(7);
  const std::vector<Vector> points = clusters(generator, 3000, 32, 1);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 32), points);
  host.search(points[0], 10, {.pool = 10});
  CHECK(host.last_scan.hops < 50);
  host.search(points[0], 10, {.pool = 200});
  CHECK(host.last_scan.hops >= 200);
  CHECK(host.search(points[0], 500, {.pool = 40, .resume = false, .hint = 10}).size() == 40);
}

TEST_CASE("a search that would cost too much is abandoned, and says so", "[search]") {
  Generator generator(10);
  const std::vector<Vector> points = clusters(generator, 3000, 32, 1);
  // A pass over so few codes would be within the budget.
  CoreOptions options = options_for(CORE_METRIC_L2, 32);
  options.format_version = 1;
  MemoryHost host = built(options, points);
  CHECK(host.search(points[0], 10, {.most_hops = 400}).size() == 10);
  CHECK(host.last_scan.searches_abandoned == 0);
  CHECK(host.search(points[0], 2000, {.hint = 10, .most_hops = 400}).size() < 400);
  CHECK(host.last_scan.searches_abandoned == 1);
  CHECK(host.last_scan.sequential_passes == 0);
}

TEST_CASE("prewarming keeps to its limit", "[search]") {
  Generator generator(8);
  CoreOptions options = options_for(CORE_METRIC_L2, 32);
  options.update_combining = GENERATE(false, true);
  MemoryHost host = built(options, clusters(generator, 2000, 32, 4));
  CHECK(host.prewarm(0) == 0);
  CHECK(host.prewarm(40) == 40);
  CHECK(host.prewarm(UINT32_MAX) == host.pages.size());
}

}  // namespace pgdisk::test
