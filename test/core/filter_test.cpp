#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "matches.h"
#include "samples.h"

namespace pgdisk::test {
namespace {

using Passes = std::function<bool(CoreRow)>;

// A filter's own index, which gives `places` in their order.
struct ListedFilter {
  ListedFilter(const MemoryHost& host, const Passes& passes) {
    for (const CoreRow row : host.live_rows()) {
      if (passes(row)) places.push_back(host.heap.place_of(row));
    }
    filter.context = this;
    filter.begin = [](void* context) {
      static_cast<ListedFilter*>(context)->position = 0;
      ++static_cast<ListedFilter*>(context)->starts;
    };
    filter.next = [](void* context, CoreRow* rows, int room) {
      ListedFilter& self = *static_cast<ListedFilter*>(context);
      const size_t count = std::min<size_t>(room, self.places.size() - self.position);
      std::copy_n(self.places.data() + self.position, count, rows);
      self.position += count;
      self.rows_read += count;
      return static_cast<int>(count);
    };
    filter.limit = 10;
    filter.is_incremental = true;
    filter.row_time = 0.04;
  }
  ListedFilter(const ListedFilter&) = delete;

  void trust(double rows) {
    filter.is_trusted = true;
    filter.rows = rows;
  }
  Search search(Search how = {}) {
    how.expects = filter.limit;
    how.adjust = [this, adjust = how.adjust](CoreQuery& query) {
      query.filter = &filter;
      if (adjust) adjust(query);
    };
    return how;
  }

  std::vector<CoreRow> places;
  CoreFilter filter{};
  size_t position = 0;
  size_t starts = 0;
  size_t rows_read = 0;
};

Passes one_in(CoreRow count) {
  return [count](CoreRow row) { return row * 2654435761U % 1000003 % count == 0; };
}

std::vector<CoreRow> sorted(std::vector<CoreRow> rows) {
  std::ranges::sort(rows);
  return rows;
}

std::vector<CoreRow> passing_rows(const MemoryHost& host, const Passes& passes) {
  std::vector<CoreRow> rows = host.live_rows();
  std::erase_if(rows, std::not_fn(passes));
  return rows;
}

// Brute force.
std::vector<CoreRow> nearest(const MemoryHost& host, const Vector& query, const Passes& passes) {
  std::vector<std::pair<double, CoreRow>> all;
  for (const CoreRow row : passing_rows(host, passes)) {
    all.emplace_back(distance(host.options.metric, host.vector_of(row), query), row);
  }
  std::ranges::sort(all);
  std::vector<CoreRow> rows(10);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = all.at(i).second;
  return sorted(rows);
}

constexpr size_t kRows = 20'000;
constexpr int kDims = 32;

// One cluster after another, so that a range of rows is a region of the space.
MemoryHost& large_index() {
  static MemoryHost host = [] {
    Generator generator(1);
    return built(options_for(CORE_METRIC_L2, kDims), clusters(generator, kRows, kDims, 10));
  }();
  return host;
}

MemoryHost mixed_index(CoreMetric metric, Heap heap) {
  Generator generator(2);
  std::vector<Vector> points = clusters(generator, 1500, 20, 5);
  points.insert(points.end(), 400, points[3]);
  points.insert(points.end(), 200, Vector());
  points.insert(points.end(), 20, Vector(20, 0));
  for (int i = 0; i < 20; ++i) points.push_back(gaussian(generator, 20, 1e20F));
  std::ranges::shuffle(points, generator);
  MemoryHost host(options_for(metric, 20));
  host.heap = heap;
  for (const Vector& point : points) host.add_to_table(point);
  host.build();
  return host;
}

}  // namespace

TEST_CASE("a filtered scan read to its end has every passing row once", "[filter]") {
  const auto [metric, heap] = GENERATE(table<CoreMetric, Heap>({
      {CORE_METRIC_L2, {.rows_per_block = 291}},
      {CORE_METRIC_COSINE, {.rows_per_block = 1, .block_step = 977}},
      {CORE_METRIC_INNER_PRODUCT, {.first_block = 4'290'000'000, .stripes = 3}},
  }));
  MemoryHost host = mixed_index(metric, heap);
  Generator generator(3);
  const Vector query = gaussian(generator, 20);
  const Passes passes = one_in(3);
  const std::vector<CoreRow> expected = passing_rows(host, passes);

  ListedFilter filter(host, passes);
  // Repeats, whole blocks and rows that the index does not hold, in no order.
  for (size_t i = 0, count = filter.places.size(); i < count; i += 5) {
    filter.places.push_back(filter.places[i]);
    filter.places.push_back(filter.places[i] | 0x7000);
    if (i % 50 == 0) filter.places[i + 1 < count ? i + 1 : i] &= ~CoreRow{0xffff};
  }
  std::ranges::shuffle(filter.places, generator);

  for (const size_t memory : {size_t{4} << 10, size_t{2} << 20}) {
    for (const bool is_at_once : {true, false}) {
      CAPTURE(metric, memory, is_at_once);
      filter.filter.is_incremental = false;
      filter.trust(is_at_once ? 1 : 3000);
      const auto scan = [&](CoreOrder order) {
        const Search how = filter.search({.order = order, .memory_bytes = memory, .hint = 10});
        const std::vector<CoreRow> rows = host.search(query, SIZE_MAX, how, passes);
        CHECK(host.last_scan.searches_filtered == 1);
        return rows;
      };
      REQUIRE(sorted(scan(CORE_ORDER_RELAXED)) == expected);
      CHECK((host.last_scan.hops == 0) == is_at_once);
      REQUIRE(sorted(scan(CORE_ORDER_SORTED)) == expected);

      const std::vector<CoreRow> exact = scan(CORE_ORDER_EXACT);
      REQUIRE(sorted(exact) == expected);
      REQUIRE(std::ranges::is_sorted(keys_of(host, exact, query)));
      CHECK(host.last_scan.rows_ranked == 0);

      const std::vector<CoreRow> strict = scan(CORE_ORDER_STRICT);
      REQUIRE(std::ranges::is_sorted(keys_of(host, strict, query)));
      CHECK(strict.size() + host.last_scan.rows_dropped >= expected.size());
      if (is_at_once) CHECK(host.last_scan.rows_dropped == 0);
    }
  }
}

TEST_CASE("a filter obeys a cutoff and the skips", "[filter]") {
  MemoryHost host = mixed_index(CORE_METRIC_L2, {});
  Generator generator(4);
  const Vector query = gaussian(generator, 20);
  const Passes passes = one_in(7);
  const std::vector<SortKey> keys =
      keys_of(host, host.search(query, 30, {.order = CORE_ORDER_EXACT}, passes), query);
  ListedFilter filter(host, passes);
  const auto within = [&](CoreQuery& request) {
    request.has_cutoff = request.skip_nans = request.skip_nulls = true;
    request.cutoff = keys[20].second;
  };
  const std::vector<CoreRow> found = host.search(
      query, SIZE_MAX, filter.search({.order = CORE_ORDER_SORTED, .hint = 100, .adjust = within}),
      passes);
  CHECK(host.last_scan.searches_filtered == 1);
  const std::vector<SortKey> found_keys = keys_of(host, found, query);
  REQUIRE(found_keys.size() >= 21);
  CHECK(std::equal(keys.begin(), keys.begin() + 21, found_keys.begin()));
  CHECK(found.size() < 100);
}

TEST_CASE("rows from the table are found under the roots of their chains", "[filter]") {
  MemoryHost& host = large_index();
  const Passes passes = one_in(9);
  ListedFilter filter(host, passes);
  for (size_t i = 0; i < filter.places.size(); i += 2) filter.places[i] += 100;
  filter.filter.root_of = [](void*, CoreRow place) {
    return (place & 0xffff) > 100 ? place - 100 : 0;
  };
  filter.trust(1);
  const std::vector<CoreRow> found =
      host.search(host.vector_of(1), SIZE_MAX, filter.search({.hint = 10}), passes);
  CHECK(sorted(found) == passing_rows(host, passes));
}

TEST_CASE("a scan comes near the better of graph and filter first", "[filter]") {
  MemoryHost& host = large_index();
  const auto [name, passes] = GENERATE(table<const char*, Passes>({
      {"few", one_in(500)},
      {"some", one_in(30)},
      {"half", one_in(2)},
      {"all but the query's cluster", [](CoreRow row) { return row > kRows / 10; }},
      {"the query's cluster", [](CoreRow row) { return row <= kRows / 10; }},
  }));
  const bool is_incremental = GENERATE(true, false);
  CAPTURE(name, is_incremental);
  Generator generator(5);
  double chosen = 0;
  double best = 0;
  double plain = 0;
  size_t found = 0;
  constexpr size_t kQueries = 10;
  for (size_t i = 0; i < kQueries; ++i) {
    const Vector query = host.vector_of(1 + generator() % (kRows / 10));
    ListedFilter filter(host, passes);
    filter.filter.is_incremental = is_incremental;
    size_t fetched = 0;
    std::vector<CoreRow> rows;
    const auto time = [&](const Search& how, const Passes& keep) {
      fetched = 0;
      rows = host.search(query, 10, how, [&](CoreRow row) { return ++fetched, keep(row); });
      return host.last_scan.time + static_cast<double>(fetched) * CORE_ROW_FETCH_TIME;
    };
    chosen += time(filter.search(), passes);
    found += count_matches(nearest(host, query, passes), rows);
    plain += time({}, one_in(1));
    const double by_graph = time({}, passes);
    filter.trust(1);
    best += std::min(by_graph, time(filter.search(), passes));
    CHECK(host.last_scan.hops == 0);
  }
  CHECK(found >= kQueries * 10 * 95 / 100);
  CHECK(chosen <= 1.5 * best + 2 * plain);
}

TEST_CASE("a filter that passes most rows is hardly read", "[filter]") {
  MemoryHost& host = large_index();
  const Passes passes = one_in(2);
  ListedFilter filter(host, passes);
  host.search(host.vector_of(7), 10, filter.search({.hint = 20}), passes);
  CHECK(host.last_scan.searches_filtered == 0);
  CHECK(filter.rows_read < kRows / 10);

  filter.starts = 0;
  filter.trust(kRows / 2.0);
  host.search(host.vector_of(7), 10, filter.search({.hint = 40}), passes);
  CHECK(filter.starts == 0);
}

TEST_CASE("an index of format 1 ignores the filter", "[filter]") {
  Generator generator(6);
  CoreOptions options = options_for(CORE_METRIC_L2, 8);
  options.format_version = 1;
  MemoryHost host = built(options, clusters(generator, 500, 8, 2));
  const Passes passes = one_in(20);
  ListedFilter filter(host, passes);
  CHECK(sorted(host.search(host.vector_of(1), SIZE_MAX, filter.search(), passes)) ==
        passing_rows(host, passes));
  CHECK(filter.starts == 0);
  CHECK(host.stats().format_version == 1);
}

}  // namespace pgdisk::test
