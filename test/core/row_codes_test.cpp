// The codes' bounds, the passes that rank by them, and the centres that they are relative to.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "layout/metapage.h"
#include "quantize/row_code.h"
#include "samples.h"
#include "simd/levels.h"

namespace pgdisk::test {
namespace {

const Search kByCodes = {.adjust = ask_for_every_block};

Metapage metapage_of(const MemoryHost& host) {
  return Metapage::checked(host.pages[kMetaBlock].data());
}

std::vector<Vector> shifted(std::vector<Vector> points, const Vector& offset) {
  for (Vector& point : points) std::ranges::transform(point, offset, point.begin(), std::plus());
  return points;
}

// The pages read and the distances asked of the table, for some queries.
uint64_t work_for(MemoryHost& host, const std::vector<Vector>& queries, const Search& how = {}) {
  uint64_t work = 0;
  for (const Vector& query : queries) {
    host.search(query, 10, how);
    work += host.last_scan.pages_read + host.last_scan.rechecks;
  }
  return work;
}

}  // namespace

TEST_CASE("a code's bound is as likely as its width says", "[codes]") {
  const auto [dims, bits] =
      GENERATE(table<size_t, int>({{16, 8}, {16, 4}, {48, 1}, {128, 2}, {400, 2}, {1040, 1}}));
  const Metric metric = GENERATE(CORE_METRIC_L2, CORE_METRIC_INNER_PRODUCT);
  CAPTURE(dims, bits, metric.code());
  const RowCodeShape shape{dims, bits};
  Generator generator(1);
  const Vector centre = gaussian(generator, dims, 3);
  Centres centres;
  centres.add(centre.data(), dims);
  const Space space(metric, CORE_ELEMENT_FLOAT32, dims);
  std::vector<float> scratch(2 * dims);
  std::vector<uint8_t> code(shape.bytes() + 2 * simd::kLevelWordUnit);
  CodeRanker ranker;

  constexpr int kTrials = 400;
  int above_one = 0;
  int above_five = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Vector point = shifted({gaussian(generator, dims)}, centre)[0];
    const Vector query = shifted({gaussian(generator, dims, trial % 2 == 0 ? 0.3F : 2)}, point)[0];
    encode_row(shape, centres, point.data(), 0, scratch.data(), code.data());
    REQUIRE(is_row_code_of(shape, centres, point.data(), scratch.data(), code.data()));
    REQUIRE(!is_row_code_of(shape, centres, query.data(), scratch.data(), code.data()));

    double score = metric.score_of(distance(metric.code(), point, query));
    if (metric.scores_by_inner_product()) score /= simd::dot(point.data(), point.data(), dims);
    const auto is_above = [&](float deviations, const Vector& from, double truth) {
      ranker.aim(shape, space, metric, from.data(), deviations);
      return ranker.rank(code.data(), ranker.multiply(centres, code.data())) > truth ? 1 : 0;
    };
    above_one += is_above(1, query, score);
    above_five += is_above(5, query, score);
    // A row always finds itself.
    REQUIRE(is_above(0, point, metric.scores_by_inner_product() ? -1 : 0) == 0);
  }
  // A normal error would give 16%. Rounding the factors up costs the most where it is smallest.
  CHECK(above_one <= kTrials * 22 / 100);
  CHECK(above_one >= (bits == 8 ? 0 : kTrials * 8 / 100));
  CHECK(above_five == 0);
}

TEST_CASE("codes find the nearest rows for every metric and size", "[codes]") {
  const auto [metric, dims] = GENERATE(table<CoreMetric, int>({{CORE_METRIC_L2, 1},
                                                               {CORE_METRIC_COSINE, 3},
                                                               {CORE_METRIC_INNER_PRODUCT, 2},
                                                               {CORE_METRIC_INNER_PRODUCT, 40},
                                                               {CORE_METRIC_COSINE, 200},
                                                               {CORE_METRIC_L2, 200},
                                                               {CORE_METRIC_INNER_PRODUCT, 5000},
                                                               {CORE_METRIC_L2, 16000}}));
  CAPTURE(metric, dims);
  Generator generator(2);
  const size_t rows = dims > 1000 ? 100 : 1000;
  const std::vector<Vector> points = clusters(generator, rows, dims, 4);
  MemoryHost host = built(options_for(metric, dims), points);
  std::vector<Vector> queries = queries_near(generator, points, dims > 1000 ? 4 : 20);
  for (float& value : queries.back()) value = -value;
  CHECK(recall(host, queries, 10, kByCodes) >= 0.97);
  host.search(queries.front(), 10, kByCodes);
  CHECK(host.last_scan.hops == 0);
  CHECK(host.last_scan.rows_ranked == rows);
  if (dims < 1000) CHECK(host.last_scan.pages_read < rows / 4);
}

TEST_CASE("a pass reads the codes and few records", "[codes]") {
  Generator generator(3);
  const std::vector<Vector> points = clusters(generator, 5000, 64, 1);
  MemoryHost host =
      built(options_for(CORE_METRIC_INNER_PRODUCT, 64), shifted(points, Vector(64, 5)));
  // No inner product is positive, so the graph cannot serve.
  const Vector query = shifted({gaussian(generator, 64, 0.3F)}, Vector(64, -1))[0];
  CHECK(recall(host, {query}, 10) == 1);
  CHECK(host.last_scan.sequential_passes == 1);
  CHECK(host.last_scan.pages_read - host.last_scan.hops < host.pages.size() / 3);
}

TEST_CASE("a long limit needs no exact sort, though it looks at many more rows", "[codes][slow]") {
  Generator generator(8);
  std::vector<Vector> points(12'000);
  for (Vector& point : points) point = gaussian(generator, 64);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 64), points);
  CHECK(recall(host, {gaussian(generator, 64)}, 1000, {.memory_bytes = 400'000}) >= 0.99);
  CHECK(host.last_scan.hops == 0);
  CHECK(host.last_scan.sequential_passes <= 2);
  CHECK(host.last_scan.rechecks < 100);
}

TEST_CASE("tight clusters get centres of their own", "[codes]") {
  Generator generator(4);
  std::vector<Vector> points;
  for (int cluster = 0; cluster < 4; ++cluster) {
    const std::vector<Vector> members =
        shifted(clusters(generator, 700, 64, 1), gaussian(generator, 64, 30));
    points.append_range(members);
  }
  MemoryHost host = GENERATE(&built, &grown)(options_for(CORE_METRIC_L2, 64), points);
  CHECK(metapage_of(host).later_centres >= 3);
  CHECK(metapage_of(host).later_centres <= 12);
  const std::vector<Vector> queries = {points[100], points[800], points[1500], points[2200]};
  CHECK(recall(host, queries, 10, kByCodes) == 1);
  CHECK(work_for(host, queries, kByCodes) < queries.size() * 700 / 3);

  // An equal vector joins its node, whichever centre that has.
  for (size_t i = 0; i < points.size(); i += 7) host.insert(points[i]);
  CHECK(host.stats().nodes == points.size());
  CHECK(host.verify() == host.live_rows());
}

TEST_CASE("data without tight clusters keeps one centre", "[codes]") {
  Generator generator(5);
  std::vector<Vector> points(1100);
  for (Vector& point : points) point = gaussian(generator, 48);
  CHECK(metapage_of(GENERATE(&built, &grown)(options_for(CORE_METRIC_L2, 48), points))
            .later_centres == 0);
}

TEST_CASE("an odd first row, or another model, does no lasting harm", "[codes][slow]") {
  constexpr int kDims = 384;
  Generator generator(6);
  // Drawn apart, since compilers evaluate arguments in different orders.
  const Vector shift = gaussian(generator, kDims, 100);
  const std::vector<Vector> points = shifted(clusters(generator, 1200, kDims, 1), shift);
  const std::vector<Vector> queries = queries_near(generator, points, 20);
  CoreOptions options = options_for(CORE_METRIC_L2, kDims);
  options.update_combining = GENERATE(false, true);
  MemoryHost usual = grown(options, points);

  const bool has_old_model = GENERATE(false, true);
  MemoryHost host = has_old_model ? built(options, clusters(generator, 1200, kDims, 3))
                                  : grown(options, {Vector(kDims, 0)});
  const std::vector<CoreRow> old_rows = host.live_rows();
  // Each new centre comes in several writes, any of which may be the last.
  size_t centres = 0;
  host.after_write = [&] {
    const auto is_centre = [](const Page& page) {
      return kind_of(page.data()) == PageKind::kCentre;
    };
    if (centres == 0 && std::ranges::any_of(host.pages, is_centre)) {
      centres = metapage_of(host).later_centres;
      MemoryHost survivor = host.after_crash();
      survivor.insert(points[0]);
      REQUIRE(std::ranges::includes(survivor.verify(), survivor.live_rows()));
    }
  };
  for (const Vector& point : points) host.insert(point);
  for (const CoreRow row : old_rows) host.delete_from_table(row);
  host.vacuum();

  CHECK(host.verify() == host.live_rows());
  CHECK(recall(host, queries, 10) >= 0.95);
  // The rows that came before the new centre are coarse, but not lost.
  CHECK(recall(host, {points.begin(), points.begin() + 50}, 1) == 1);
  // Those five rows are in doubt for every query here. VACUUM gives them edges in place of those to
  // the old model's rows, and a search follows them all: a cost that does not grow with the table.
  const uint64_t repaired_edges = has_old_model ? 2 * options.max_neighbors * queries.size() : 0;
  const uint64_t pages_per_read = options.update_combining ? 3 : 1;
  // The pool is fixed, so that the cost is set against the same search whatever the stop rule.
  const Search thorough{.pool = 20};
  CHECK(work_for(host, queries, thorough) <=
        2 * work_for(usual, queries, thorough) + repaired_edges * pages_per_read);
  CHECK(work_for(host, queries, kByCodes) <= 2 * work_for(usual, queries, kByCodes));
}

TEST_CASE("a running scan learns of a new centre", "[codes]") {
  Generator generator(7);
  const std::vector<Vector> points = clusters(generator, 400, 24, 2);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 24), points);
  const std::vector<CoreRow> visible = host.live_rows();
  bool has_inserted = false;
  host.at_yield = [&] {
    if (std::exchange(has_inserted, true)) return;
    for (const Vector& point : shifted(points, gaussian(generator, 24, 1000))) host.insert(point);
  };
  std::vector<CoreRow> found = host.search(points[0], SIZE_MAX, {.hint = 5});
  std::ranges::sort(found);
  CHECK(found == visible);
  CHECK(metapage_of(host).later_centres > 0);
}

}  // namespace pgdisk::test
