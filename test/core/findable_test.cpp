// Data and histories on which a graph tends to lose rows. Format 1 has no cheap pass to hide that.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "samples.h"

namespace pgdisk::test {
namespace {

// Makes one vector after another, all from one distribution.
using Source = std::function<Vector(Generator&)>;

Vector plus(Vector vector, const Vector& other) {
  for (size_t i = 0; i < vector.size(); ++i) vector[i] += other[i];
  return vector;
}

Vector normalized(const Vector& vector) {
  const double squared_norm = -distance(CORE_METRIC_INNER_PRODUCT, vector, vector);
  return scaled(vector, static_cast<float>(1 / std::sqrt(squared_norm)));
}

// A few short documents are the nearest neighbours of nearly all others.
Source weighted_words(size_t words) {
  std::vector<double> frequencies(words);
  for (size_t i = 0; i < words; ++i) frequencies[i] = 1 / static_cast<double>(i + 1);
  std::discrete_distribution<size_t> word(frequencies.begin(), frequencies.end());
  return [=](Generator& generator) mutable {
    Vector document(words);
    for (size_t length = 6 + generator() % 8; length > 0; --length) {
      const size_t at = word(generator);
      document[at] += std::log(static_cast<float>(at + 2));
    }
    return document;
  };
}

// Unit vectors. One in `one_in` is a near-duplicate from one of the families.
Source families(Generator& seed, size_t dims, size_t count, unsigned one_in) {
  std::vector<Vector> centres(count);
  for (Vector& centre : centres) centre = gaussian(seed, dims);
  return [=](Generator& generator) {
    if (generator() % one_in != 0) return normalized(gaussian(generator, dims));
    return normalized(plus(gaussian(generator, dims, 0.05F), centres[generator() % count]));
  };
}

std::vector<Vector> draw(const Source& source, Generator& generator, size_t count) {
  std::vector<Vector> points(count);
  for (Vector& point : points) point = source(generator);
  return points;
}

CoreOptions graph_only(CoreMetric metric, size_t dims) {
  CoreOptions options = options_for(metric, static_cast<int>(dims));
  options.format_version = 1;
  return options;
}

// The rows for whose own vector a search returns a worse row.
size_t count_lost(MemoryHost& host, const std::vector<CoreRow>& rows) {
  return std::ranges::count_if(rows, [&](CoreRow row) {
    const Vector& own = host.vector_of(row);
    const std::vector<SortKey> keys = keys_of(host, {row, host.search(own, 1).at(0)}, own);
    return keys[1].second > keys[0].second + 1e-6;
  });
}

// Returns the last version of each.
std::vector<CoreRow> nudge(MemoryHost& host, Generator& generator, std::vector<CoreRow> rows,
                           int times) {
  for (; times > 0; --times) {
    for (CoreRow& row : rows) {
      const Vector old = host.vector_of(row);
      host.delete_from_table(row);
      row = host.insert(plus(gaussian(generator, old.size(), 0.001F), old));
    }
  }
  return rows;
}

std::vector<CoreRow> some_rows(const MemoryHost& host, Generator& generator, size_t count) {
  std::vector<CoreRow> rows = host.live_rows();
  std::ranges::shuffle(rows, generator);
  rows.resize(count);
  return rows;
}

void purge(MemoryHost& host, const std::vector<CoreRow>& rows) {
  for (const CoreRow row : rows) host.delete_from_table(row);
  host.vacuum();
}

// Grows with the pages that the core reads, and above all with those of a sweep.
size_t count_yields(MemoryHost& host, const std::function<void()>& action) {
  size_t yields = 0;
  host.at_yield = [&] { ++yields; };
  action();
  host.at_yield = nullptr;
  return yields;
}

}  // namespace

TEST_CASE("every row is found, whatever the data and its history", "[findable][slow]") {
  constexpr size_t kRows = 3000;
  const int kind = GENERATE(0, 1, 2);
  const bool is_grown = GENERATE(false, true);
  CAPTURE(kind, is_grown);
  Generator generator(2 * kind + (is_grown ? 1 : 0));
  const Source source = kind == 0   ? weighted_words(200)
                        : kind == 1 ? families(generator, 16, 12, 2)
                                    : families(generator, 48, 60, 1);
  std::vector<Vector> points = draw(source, generator, kRows);
  std::ranges::sort(points);
  const std::array metrics{CORE_METRIC_L2, CORE_METRIC_COSINE, CORE_METRIC_INNER_PRODUCT};
  MemoryHost host =
      (is_grown ? grown : built)(graph_only(metrics.at(kind), points[0].size()), points);

  const auto replace = [&](size_t count) {
    purge(host, some_rows(host, generator, count));
    for (const Vector& point : draw(source, generator, count)) host.insert(point);
  };
  std::vector<std::function<void()>> history = {
      [&] {
        const std::vector<CoreRow> hot = nudge(host, generator, some_rows(host, generator, 15), 60);
        host.vacuum();
        // By inner product, a nudge may leave a row behind a longer one.
        if (kind != 2) CHECK(count_lost(host, hot) == 0);
      },
      [&] {
        for (int round = 0; round < 6; ++round) replace(kRows / 10);
      },
      [&] { replace(kRows * 9 / 10); },
  };
  std::ranges::shuffle(history, generator);
  history.insert(history.begin(), [] {});

  for (const auto& event : history) {
    event();
    CHECK(count_lost(host, some_rows(host, generator, 500)) <= 1);
    CHECK(recall(host, draw(source, generator, 30), 10) >= 0.95);
  }
  host.vacuum();
  CHECK(host.verify() == host.live_rows());
}

TEST_CASE("the first rows are still found once the table has grown", "[findable][slow]") {
  Generator generator(7);
  MemoryHost host =
      grown(graph_only(CORE_METRIC_L2, 400), draw(weighted_words(400), generator, 12000));
  std::vector<CoreRow> first_rows = host.live_rows();
  first_rows.resize(300);
  CHECK(count_lost(host, first_rows) <= 1);
}

TEST_CASE("rows that are updated often survive VACUUM", "[findable]") {
  Generator generator(1);
  const Source source = [](Generator& from) { return gaussian(from, 12); };
  MemoryHost host = built(graph_only(CORE_METRIC_L2, 12), draw(source, generator, 1500));
  const std::vector<CoreRow> hot = nudge(host, generator, some_rows(host, generator, 12), 80);
  host.vacuum();
  for (const CoreRow row : hot) {
    CHECK(host.search(host.vector_of(row), 1, {.pool = 10}) == std::vector{row});
  }
}

TEST_CASE("updated rows survive a VACUUM that must keep their last versions", "[findable]") {
  Generator generator(6);
  const Source source = [](Generator& from) { return gaussian(from, 12); };
  MemoryHost host = built(graph_only(CORE_METRIC_L2, 12), draw(source, generator, 1500));
  std::vector<CoreRow> hot = nudge(host, generator, some_rows(host, generator, 12), 80);
  for (CoreRow& row : hot) {
    for (int version = 0; version < 10; ++version) {
      row = host.insert(plus(gaussian(generator, 12, 0.001F), host.vector_of(row)));
    }
  }
  host.vacuum();
  for (const CoreRow row : hot) {
    CHECK(host.search(host.vector_of(row), 1, {.pool = 10}) == std::vector{row});
  }
}

TEST_CASE("a query between clusters looks into both", "[findable][slow]") {
  Generator generator(2);
  std::vector<Vector> points = clusters(generator, 8000, 48, 25);
  std::ranges::shuffle(points, generator);
  MemoryHost host = grown(graph_only(CORE_METRIC_L2, 48), points);
  size_t passes = 0;
  for (const Vector& query : queries_near(generator, points, 150)) {
    CHECK(recall(host, {query}, 10) >= 0.5);
    passes += host.last_scan.sequential_passes;
  }
  CHECK(passes <= 15);
}

TEST_CASE("a cold cache does not multiply a hard search's hops", "[findable][slow]") {
  Generator generator(3);
  const Source source = [](Generator& from) { return gaussian(from, 24); };
  MemoryHost host = built(graph_only(CORE_METRIC_L2, 24), draw(source, generator, 10000));
  std::array<uint64_t, 2> hops{};
  for (const Vector& query : draw(source, generator, 30)) {
    for (const bool is_cold : {false, true}) {
      host.is_cold = is_cold;
      host.search(query, 10);
      hops.at(is_cold ? 1 : 0) += host.last_scan.hops;
    }
  }
  CHECK(hops[1] <= hops[0] * 3 / 2);
}

TEST_CASE("no insert sweeps the index, even after a purge", "[findable]") {
  Generator generator(4);
  const Source source = [](Generator& from) { return gaussian(from, 4); };
  CoreOptions options = options_for(CORE_METRIC_L2, 4);
  options.format_version = GENERATE(1, 2);
  MemoryHost host = built(options, draw(source, generator, 4000));
  purge(host, some_rows(host, generator, GENERATE(3990, 4000)));

  for (const Vector& point : draw(source, generator, 200)) {
    REQUIRE(count_yields(host, [&] { host.insert(point); }) < 20);
  }
  CHECK(count_lost(host, host.live_rows()) == 0);
  CHECK(host.verify() == host.live_rows());
}

TEST_CASE("an insert finds the last nodes of a table that VACUUM has half purged", "[findable]") {
  Generator generator(5);
  const Source source = [](Generator& from) { return gaussian(from, 4); };
  MemoryHost host = built(options_for(CORE_METRIC_L2, 4), draw(source, generator, 500));
  for (const CoreRow row : some_rows(host, generator, GENERATE(499, 500))) {
    host.delete_from_table(row);
  }
  host.remove_rows();
  for (const Vector& point : draw(source, generator, 50)) host.insert(point);
  host.consolidate();
  CHECK(count_lost(host, host.live_rows()) == 0);
  CHECK(host.verify() == host.live_rows());
}

}  // namespace pgdisk::test
