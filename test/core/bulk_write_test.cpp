// Merges and the backlog.
#include <algorithm>
#include <catch2/generators/catch_generators.hpp>

#include "workload.h"

namespace pgdisk::test {
namespace {

constexpr int kDims = 12;
// Large enough to have a backlog.
constexpr size_t kLargeGraph = 1100;

CoreOptions options_of(CoreMetric metric, bool has_keys, int dims = kDims) {
  CoreOptions options = options_for(metric, dims);
  options.has_keys = has_keys;
  return options;
}

std::vector<NewRow> rows_of(std::span<const Vector> vectors, CoreKey key = 0) {
  std::vector<NewRow> rows;
  for (const Vector& vector : vectors) rows.push_back({vector, key});
  return rows;
}

std::vector<NewRow> plain_rows(Generator& generator, size_t count, CoreKey key = 0) {
  std::vector<NewRow> rows;
  while (rows.size() < count) rows.push_back({gaussian(generator, kDims), key});
  return rows;
}

// With keys, most go to key 0, and the others to keys of ever fewer rows.
std::vector<NewRow> any_rows(const MemoryHost& host, Generator& generator, size_t count) {
  std::vector<NewRow> rows;
  while (rows.size() < count) {
    const CoreKey key = host.options.has_keys ? std::countr_zero(generator() | 1024) / 2 : 0;
    rows.push_back({any_vector(generator, kDims), key});
  }
  return rows;
}

// In statements too small for a merge. Returns the first row.
CoreRow trickle(MemoryHost& host, Generator& generator, size_t count) {
  constexpr size_t kRowsEach = 50;
  const CoreRow first = host.write(plain_rows(generator, kRowsEach));
  for (size_t done = kRowsEach; done < count; done += kRowsEach) {
    host.write(plain_rows(generator, kRowsEach));
  }
  return first;
}

Search in_key(const CoreKey& key) {
  return {.adjust = [&key](CoreQuery& query) {
    query.names_keys = true;
    query.keys = &key;
    query.key_count = 1;
  }};
}

void check_whole_with_keys(MemoryHost& host) {
  check_whole(host);
  for (CoreKey key = 0; host.options.has_keys && key < 3; ++key) {
    std::vector<CoreRow> expected = host.live_rows();
    std::erase_if(expected, [&](CoreRow row) { return host.key_of(row) != key; });
    Search how = in_key(key);
    how.hint = 5;
    std::vector<CoreRow> found = host.search(Vector(kDims, 0.5F), SIZE_MAX, how);
    std::ranges::sort(found);
    REQUIRE(found == expected);
  }
}

size_t count_unfound(MemoryHost& host, CoreRow first, size_t count) {
  size_t unfound = 0;
  for (CoreRow row = first; row < first + count; ++row) {
    const CoreKey key = host.key_of(row);
    unfound += host.search(host.vector_of(row), 1, in_key(key)) == std::vector{row} ? 0 : 1;
  }
  return unfound;
}

struct Quality {
  double recall;
  double hops;
  double cold_pages;
};

Quality quality_of(MemoryHost& host, const std::vector<Vector>& queries) {
  const Search how{.pool = 20};
  Quality quality{recall(host, queries, 10, how), 0, 0};
  host.is_cold = true;
  for (const Vector& query : queries) {
    host.search(query, 10, how);
    quality.hops += static_cast<double>(host.last_scan.hops);
    quality.cold_pages += static_cast<double>(host.cold_blocks_read.size());
  }
  host.is_cold = false;
  return quality;
}

}  // namespace

TEST_CASE("a loaded index is as good as a built one", "[bulk][slow]") {
  const auto [memory, threads] = GENERATE(table<size_t, int>({{1 << 30, 2}, {1 << 20, 1}}));
  Generator generator(1);
  std::vector<Vector> points = clusters(generator, 24'000, 48, 20);
  const std::vector<Vector> queries = queries_near(generator, points, 200);
  std::ranges::shuffle(points, generator);
  const CoreOptions options = options_for(CORE_METRIC_L2, 48);
  MemoryHost reference = built(options, points);
  MemoryHost host = built(options, {});
  host.write(rows_of(points), {.memory_bytes = memory, .threads = threads});

  CHECK(host.verify() == host.live_rows());
  CHECK(host.stats().unlinked_rows == 0);
  CHECK((host.bytes_spilled > 0) == (threads == 1));
  CHECK(host.open_files() == 0);
  CHECK(host.pages.size() <= reference.pages.size() * 102 / 100);
  const Quality expected = quality_of(reference, queries);
  const Quality found = quality_of(host, queries);
  CHECK(found.recall >= expected.recall - 0.01);
  CHECK(found.hops <= expected.hops * 1.1);
  CHECK(found.cold_pages <= expected.cold_pages * 1.1);
}

TEST_CASE("an index that grows by merges keeps its rows findable", "[bulk][slow]") {
  Generator generator(2);
  std::vector<Vector> points = clusters(generator, 20'000, 48, 20);
  const std::vector<Vector> queries = queries_near(generator, points, 200);
  // In order, each merge brings clusters that the index has never seen.
  if (GENERATE(false, true)) std::ranges::shuffle(points, generator);
  const CoreOptions options = options_for(CORE_METRIC_L2, 48);
  MemoryHost reference = built(options, points);
  MemoryHost host = built(options, {points.begin(), points.begin() + 5000});
  for (size_t first = 5000; first < points.size(); first += 5000) {
    host.pages_written = 0;
    host.write(rows_of(std::span(points).subspan(first, 5000)));
    CHECK(host.pages_written < 5000 * 2);
  }
  CHECK(host.verify() == host.live_rows());
  CHECK(quality_of(host, queries).recall >= quality_of(reference, queries).recall - 0.02);
  CHECK(count_unfound(host, 1, 1000) + count_unfound(host, 19'001, 1000) <= 2);
}

TEST_CASE("equal vectors share a node, however they arrive", "[bulk]") {
  Generator generator(3);
  MemoryHost host = built(options_of(CORE_METRIC_L2, false), {});
  const std::vector<NewRow> copies(3000, {gaussian(generator, kDims)});
  host.write(copies);
  CHECK(host.stats().nodes == 1);

  const std::vector<NewRow> rows = plain_rows(generator, kLargeGraph);
  host.write(rows);
  const size_t pages = host.pages.size();
  host.write(rows, {.arrival = CORE_ROW_UPDATED});
  host.write(copies);
  CHECK(host.stats().nodes == 1 + kLargeGraph);
  CHECK(host.pages.size() < pages * 3 / 2);

  // One at a time, only the first takes a record of its own.
  const NewRow common{gaussian(generator, kDims)};
  for (int i = 0; i < 100; ++i) host.write({common});
  CHECK(host.stats().unlinked_rows == 1);
  for (size_t i = 0; i < 100; ++i) host.write({rows[i]}, {.arrival = CORE_ROW_UPDATED});
  CHECK(host.stats().unlinked_rows <= 2);
  host.write({rows.back()});
  host.link_backlog();
  CHECK(host.stats().nodes == 2 + kLargeGraph);
  check_whole(host);
}

TEST_CASE("a row in the backlog is found at once, and after it is linked", "[bulk]") {
  const auto metric = GENERATE(CORE_METRIC_L2, CORE_METRIC_COSINE);
  const bool has_keys = GENERATE(false, true);
  Generator generator(4);
  MemoryHost host = built(options_of(metric, has_keys), {});
  host.write(plain_rows(generator, kLargeGraph));

  host.pages_written = 0;
  const CoreRow first = trickle(host, generator, 500);
  CHECK(host.pages_written < 500);
  CHECK(host.stats().unlinked_rows == 500);
  CHECK(count_unfound(host, first, 500) == 0);
  CHECK(host.last_scan.rows_ranked >= 500);
  check_whole_with_keys(host);

  host.link_backlog(200);
  CHECK(host.stats().unlinked_rows == 300);
  host.vacuum();
  CHECK(host.stats().unlinked_rows == 0);
  CHECK(count_unfound(host, first, 500) == 0);
  CHECK(host.last_scan.rows_ranked == 0);
  check_whole_with_keys(host);
}

TEST_CASE("rows in the backlog outlive their graph", "[bulk]") {
  Generator generator(5);
  MemoryHost host = built(options_of(CORE_METRIC_L2, GENERATE(false, true)), {});
  host.write(plain_rows(generator, kLargeGraph));
  const std::vector<CoreRow> old_rows = host.live_rows();
  const CoreRow first = host.write(plain_rows(generator, 40));
  for (const CoreRow row : old_rows) host.delete_from_table(row);
  host.delete_from_table(first + 39);
  host.remove_rows();
  CHECK(count_unfound(host, first, 39) == 0);
  check_whole_with_keys(host);
  host.consolidate();
  CHECK(host.stats().nodes == 39);
  CHECK(host.stats().tombstones == 0);
  check_whole_with_keys(host);
}

TEST_CASE("the backlog stays short under a flood, or without a worker", "[bulk][slow]") {
  Generator generator(6);
  MemoryHost host = built(options_of(CORE_METRIC_L2, false), {});
  host.write(plain_rows(generator, 6000));
  for (int i = 0; i < 600; ++i) host.write(plain_rows(generator, 1), {.has_worker = false});
  CHECK(host.stats().unlinked_rows <= 256);

  trickle(host, generator, 5000);
  const uint64_t full = host.stats().unlinked_rows;
  CHECK(full >= 2560);
  CHECK(full < 5000);
  host.link_backlog(full - 1);
  trickle(host, generator, 1500);
  CHECK(host.stats().unlinked_rows <= full / 4);

  // Once it has been empty, it takes a burst again.
  host.link_backlog();
  trickle(host, generator, 2000);
  CHECK(host.stats().unlinked_rows == 2000);
  CHECK(host.verify() == host.live_rows());
}

TEST_CASE("every prefix of a bulk write is a valid index", "[bulk][slow]") {
  const auto [metric, has_keys] = GENERATE(table<CoreMetric, bool>(
      {{CORE_METRIC_L2, false}, {CORE_METRIC_COSINE, true}, {CORE_METRIC_INNER_PRODUCT, false}}));
  Generator generator(7);
  MemoryHost host = built(options_of(metric, has_keys), {});
  size_t writes = 0;
  size_t period = 1;
  const auto crash = [&] {
    if (++writes % period != 0) return;
    MemoryHost survivor = host.after_crash();
    check_whole_with_keys(survivor);
    if (writes % (8 * period) != 0) return;
    survivor.write(any_rows(survivor, generator, 70));
    survivor.vacuum();
    check_whole_with_keys(survivor);
  };

  // Into an empty index, a smaller and a larger one.
  host.after_write = crash;
  for (const size_t count : {100, 150, 100}) {
    host.write(any_rows(host, generator, count));
    delete_some(host, generator, 10);
    host.remove_rows();
    period = 3;
  }
  host.after_write = nullptr;
  host.write(plain_rows(generator, kLargeGraph));
  host.after_write = crash;
  period = 7;
  host.write(any_rows(host, generator, 60));
  CHECK(host.stats().unlinked_rows > 10);
  host.link_backlog();
  CHECK(writes > 500);
}

TEST_CASE("VACUUM takes back all that an interrupted merge has used", "[bulk]") {
  Generator generator(8);
  MemoryHost host = built(options_of(CORE_METRIC_L2, GENERATE(false, true)), {});
  host.write(plain_rows(generator, 500));
  const CoreStats before = host.stats();
  const uint64_t slots = before.shape.slots_per_page;

  for (const size_t stop : {5, 60, 130, 160}) {
    host.pages_written = 0;
    host.at_yield = [&] {
      if (host.pages_written >= stop) throw ServerError{};
    };
    CHECK_THROWS_AS(host.write(plain_rows(generator, 1000)), CoreFailure);
    host.at_yield = nullptr;
    host.vacuum();
    CHECK(host.verify() == host.live_rows());
    const CoreStats after = host.stats();
    CHECK(after.nodes == before.nodes);
    CHECK(after.tombstones == 0);
  }
  host.write(plain_rows(generator, 1000));
  CHECK(host.stats().free_slots < 25 * slots);
  check_whole_with_keys(host);
}

TEST_CASE("others may insert, delete and search throughout a merge", "[bulk][slow]") {
  const auto [old_rows, has_keys] =
      GENERATE(table<size_t, bool>({{0, false}, {300, true}, {7000, false}}));
  Generator generator(9);
  MemoryHost host = built(options_of(CORE_METRIC_L2, has_keys), {});
  host.write(plain_rows(generator, old_rows));

  std::vector<CoreRow> latecomers;
  bool is_busy = false;
  host.at_yield = [&] {
    if (is_busy || !host.is_merging() || host.is_writer_running() || host.is_key_locked() ||
        generator() % 4 != 0) {
      return;
    }
    is_busy = true;
    latecomers.push_back(host.write(plain_rows(generator, 1)));
    if (generator() % 8 == 0) host.link_backlog(4);
    if (const CoreRow victim = 1 + generator() % (old_rows + 1); victim <= old_rows) {
      host.delete_from_table(victim);
      host.remove_rows();
    }
    const std::vector<CoreRow> found = host.search(host.vector_of(latecomers.back()), 3);
    CHECK(std::ranges::all_of(found, [&](CoreRow row) { return host.is_live(row); }));
    is_busy = false;
  };
  const CoreRow first = host.write(plain_rows(generator, 6000));
  host.at_yield = nullptr;

  REQUIRE(latecomers.size() > 50);
  check_whole_with_keys(host);
  host.link_backlog();
  size_t unfound = count_unfound(host, first, 500);
  for (const CoreRow row : latecomers) unfound += count_unfound(host, row, 1);
  CHECK(unfound == 0);
  host.vacuum();
  CHECK(host.verify() == host.live_rows());
}

TEST_CASE("a scan misses no row that is linked under it", "[bulk]") {
  Generator generator(10);
  MemoryHost host = built(options_of(CORE_METRIC_L2, GENERATE(false, true)), {});
  host.write(plain_rows(generator, kLargeGraph));
  trickle(host, generator, 300);
  const CoreKey key = 0;
  Search how = in_key(key);
  how.hint = GENERATE(5, 2000);

  bool is_busy = false;
  host.at_yield = [&] {
    if (std::exchange(is_busy, true)) return;
    host.link_backlog(3);
    is_busy = false;
  };
  std::vector<CoreRow> found = host.search(Vector(kDims, 0.5F), SIZE_MAX, how);
  host.at_yield = nullptr;
  std::ranges::sort(found);
  CHECK(found == host.live_rows());
  CHECK(host.stats().unlinked_rows < 300);
}

TEST_CASE("a load keeps within the limit on temporary files", "[bulk]") {
  Generator generator(11);
  MemoryHost host = built(options_of(CORE_METRIC_L2, false), {});
  host.write(plain_rows(generator, 4000), {.memory_bytes = 1 << 20, .file_bytes = 0});
  CHECK(host.bytes_spilled == 0);
  CHECK(host.verify() == host.live_rows());
}

}  // namespace pgdisk::test
