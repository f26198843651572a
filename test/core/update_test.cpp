#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "workload.h"

namespace pgdisk::test {
namespace {

constexpr int kDims = 12;

CoreOptions both_placements(CoreMetric metric, int dims, bool combining) {
  CoreOptions options = options_for(metric, dims);
  options.update_combining = combining;
  return options;
}

CoreOptions options_of(CoreMetric metric, int format, bool combining) {
  CoreOptions options = both_placements(metric, kDims, combining);
  options.format_version = format;
  return options;
}

// A seed also stands for a metric.
auto seeds_and_formats() {
  return Catch::Generators::table<unsigned, int>({{1, 2}, {2, 2}, {3, 2}, {1, 1}});
}

}  // namespace

TEST_CASE("every prefix of the page writes is a valid index", "[update][slow]") {
  const auto [seed, format] = GENERATE(seeds_and_formats());
  CAPTURE(seed, format);
  MemoryHost host =
      built(options_of(static_cast<CoreMetric>(seed), format, GENERATE(false, true)), {});
  Generator generator(seed);
  size_t writes = 0;
  host.after_write = [&] {
    MemoryHost survivor = host.after_crash();
    check_whole(survivor);
    // And life goes on.
    if (++writes % 16 == 0) {
      survivor.insert(gaussian(generator, kDims));
      survivor.vacuum();
      survivor.insert(gaussian(generator, kDims));
      check_whole(survivor);
    }
  };
  for (const unsigned percent : {30, 100, 90, 10}) {
    for (int i = 0; i < 60; ++i) host.insert(any_vector(generator, kDims));
    delete_some(host, generator, percent);
    host.remove_rows();
    for (int i = 0; i < 5; ++i) host.insert(any_vector(generator, kDims));
    host.consolidate();
  }
  CHECK(writes > 500);
}

TEST_CASE("random mixes agree with brute force", "[update][slow]") {
  const auto [seed, format] = GENERATE(seeds_and_formats());
  CAPTURE(seed, format);
  MemoryHost host =
      built(options_of(static_cast<CoreMetric>(seed), format, GENERATE(false, true)), {});
  Generator generator(seed);
  for (int round = 0; round < 12; ++round) {
    for (size_t i = generator() % 600; i > 0; --i) host.insert(any_vector(generator, kDims));
    delete_some(host, generator, std::array{1, 5, 20, 60, 97}.at(generator() % 5));
    if (generator() % 4 != 0) host.remove_rows();
    // So little memory that ids share the bits of the dead set.
    if (generator() % 4 != 0) host.consolidate(generator() % 2 == 0 ? 16 : 1 << 20);
    check_whole(host);
    std::vector<Vector> queries;
    while (queries.size() < 10) queries.push_back(gaussian(generator, kDims));
    if (!host.live_rows().empty()) CHECK(recall(host, queries, 10) >= 0.95);
  }
  host.vacuum();
  CHECK(host.verify() == host.live_rows());
}

TEST_CASE("inserts, scans and VACUUM may interleave", "[update][slow]") {
  Generator generator(4);
  MemoryHost host = built(options_of(CORE_METRIC_L2, GENERATE(1, 2), GENERATE(false, true)), {});
  for (int i = 0; i < 1500; ++i) host.insert(any_vector(generator, kDims));
  bool is_nested = false;
  const auto meanwhile = [&](unsigned one_in, auto action) {
    host.at_yield = [&, one_in, action] {
      if (is_nested || host.is_writer_running() || generator() % one_in != 0) return;
      is_nested = true;
      action();
      is_nested = false;
    };
  };

  delete_some(host, generator, 50);
  meanwhile(2, [&] { host.insert(any_vector(generator, kDims)); });
  host.vacuum();
  host.at_yield = nullptr;
  check_whole(host);

  // Slots are freed and reused under the scan's feet.
  delete_some(host, generator, 50);
  const std::vector<CoreRow> visible = host.live_rows();
  host.is_cold = true;
  meanwhile(40, [&] {
    host.vacuum();
    for (int i = 0; i < 20; ++i) host.insert(any_vector(generator, kDims));
  });
  std::vector<CoreRow> found = host.search(gaussian(generator, kDims), SIZE_MAX, {.hint = 5});
  std::ranges::sort(found);
  CHECK(found == visible);
}

TEST_CASE("churn and a change of model keep recall and size", "[update][slow]") {
  Generator generator(5);
  std::vector<Vector> points = clusters(generator, 2000, 32, 10);
  MemoryHost host = built(both_placements(CORE_METRIC_L2, 32, GENERATE(false, true)), points);
  const size_t pages = host.pages.size();
  points = clusters(generator, 2000, 32, 10, 3);
  for (size_t i = 0; i < points.size(); ++i) {
    host.delete_from_table(i + 1);
    host.insert(points[i]);
    if (i % 100 == 99) host.vacuum();
  }
  CHECK(host.verify() == host.live_rows());
  CHECK(recall(host, queries_near(generator, points, 40), 10) >= 0.97);
  CHECK(host.pages.size() <= pages * 115 / 100);
}

TEST_CASE("what survives a mass delete can still be found", "[update][slow]") {
  Generator generator(6);
  const std::vector<Vector> points = clusters(generator, 6000, 32, 10);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 32), points);
  delete_some(host, generator, GENERATE(90, 99));
  host.vacuum();
  CHECK(host.stats().tombstones == 0);
  CHECK(host.verify() == host.live_rows());
  CHECK(recall(host, queries_near(generator, points, 40), 10) >= 0.95);
}

TEST_CASE("update combining dirties fewer pages of records", "[update][slow]") {
  Generator generator(7);
  std::vector<Vector> points;
  while (points.size() < 3000) points.push_back(gaussian(generator, 64));
  const auto pages_dirtied = [&](bool combining) {
    MemoryHost host = built(both_placements(CORE_METRIC_L2, 64, combining), points);
    Generator same(8);
    size_t total = 0;
    for (int i = 0; i < 100; ++i) {
      host.dirty_blocks.clear();
      host.insert(gaussian(same, 64));
      total += host.dirty_blocks.size();
    }
    return total;
  };
  CHECK(pages_dirtied(true) * 2 <= pages_dirtied(false));
}

}  // namespace pgdisk::test
