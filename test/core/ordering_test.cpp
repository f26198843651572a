#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "matches.h"
#include "samples.h"

namespace pgdisk::test {
namespace {

constexpr size_t kPage = 10;
constexpr std::array kOrders{CORE_ORDER_EXACT, CORE_ORDER_STRICT, CORE_ORDER_RELAXED,
                             CORE_ORDER_SORTED};

auto metrics() {
  return Catch::Generators::values({CORE_METRIC_L2, CORE_METRIC_COSINE, CORE_METRIC_INNER_PRODUCT});
}

SortKey key_of(const MemoryHost& host, CoreRow row, const Vector& query) {
  return keys_of(host, {row}, query).front();
}

std::vector<CoreRow> ascending(std::vector<CoreRow> rows) {
  std::ranges::sort(rows);
  return rows;
}

Search with_cutoff(CoreOrder order, double cutoff, size_t expected_rows) {
  return {.order = order, .hint = expected_rows, .adjust = [=](CoreQuery& query) {
            query.has_cutoff = true;
            query.cutoff = cutoff;
          }};
}

Search without_numbers() {
  return {.adjust = [](CoreQuery& query) { query.skip_numbers = true; }};
}

// Data on which a search does miss rows. The tests share it, and leave it as it is.
MemoryHost& unstructured() {
  static MemoryHost host = [] {
    Generator generator(21);
    std::vector<Vector> points(6000);
    for (Vector& point : points) point = gaussian(generator, 32);
    return built(options_for(CORE_METRIC_L2, 32), points);
  }();
  return host;
}

size_t missed(const std::vector<CoreRow>& truth, const std::vector<CoreRow>& found) {
  return truth.size() - count_matches(truth, found);
}

using Entry = std::pair<SortKey, CoreRow>;

// ORDER BY distance, row LIMIT count, of the rows past `after`, read until a farther row comes.
std::vector<Entry> next_page(MemoryHost& host, const Vector& query, size_t count, Entry after) {
  std::vector<Entry> page;
  host.search(query, 1, {.order = CORE_ORDER_SORTED, .hint = count + 1}, [&](CoreRow row) {
    const Entry entry{key_of(host, row, query), row};
    if (page.size() == count && entry.first > page.back().first) return true;
    if (entry > after) page.insert(std::ranges::upper_bound(page, entry), entry);
    page.resize(std::min(page.size(), count));
    return false;
  });
  return page;
}

constexpr Entry kBeforeAll{{-1, 0}, 0};

}  // namespace

TEST_CASE("skips leave out just their rows, in every order and for every query", "[ordering]") {
  Generator generator(3);
  MemoryHost host = built(options_for(GENERATE(metrics()), 24), awkward_points(generator, 24));
  const Vector ordinary = gaussian(generator, 24);
  for (const Vector& query : {ordinary, scaled(ordinary, 1e20F), scaled(ordinary, 0), Vector()}) {
    const std::vector<CoreRow> all = host.live_rows();
    const std::vector<SortKey> keys = keys_of(host, all, query);
    for (int skips = 0; skips < 8; ++skips) {
      std::vector<CoreRow> wanted = all;
      std::erase_if(wanted, [&](CoreRow row) { return (skips >> keys[row - 1].first & 1) != 0; });
      for (const CoreOrder order : kOrders) {
        CAPTURE(host.options.metric, query, skips, order);
        const auto adjust = [&](CoreQuery& request) {
          request.skip_numbers = (skips & 1) != 0;
          request.skip_nans = (skips & 2) != 0;
          request.skip_nulls = (skips & 4) != 0;
        };
        const auto rows =
            host.search(query, SIZE_MAX, {.order = order, .hint = 2000, .adjust = adjust});
        REQUIRE(ascending(rows) == wanted);
        const auto kind = [&](CoreRow row) { return keys[row - 1].first; };
        const auto key = [&](CoreRow row) { return keys[row - 1]; };
        REQUIRE(std::ranges::is_sorted(rows, {}, kind));
        if (order != CORE_ORDER_RELAXED) REQUIRE(std::ranges::is_sorted(rows, {}, key));
      }
    }
  }
}

TEST_CASE("a scan spends little on the NULLs that it skips or does not reach", "[ordering]") {
  Generator generator(4);
  std::vector<Vector> points = clusters(generator, 500, 24, 2);
  const size_t nulls = GENERATE(0, 50'000);
  points.resize(points.size() + nulls);
  MemoryHost host = built(options_for(CORE_METRIC_COSINE, 24), points);
  CHECK(host.search(points[0], 10, without_numbers()).size() == std::min<size_t>(nulls, 10));
  CHECK(host.last_scan.pages_read <= 12);
  CHECK(host.last_scan.time == 0);

  const auto only_numbers = [](CoreQuery& query) { query.skip_nans = query.skip_nulls = true; };
  CHECK(host.search(points[0], 600, {.adjust = only_numbers}).size() == 500);
  CHECK(host.last_scan.rechecks <= 500);
}

TEST_CASE("a walk along lists that VACUUM frees and inserts reuse has each row once",
          "[ordering]") {
  Generator generator(5);
  std::vector<Vector> points = clusters(generator, 100, 24, 1);
  points.resize(2000);
  MemoryHost host = built(options_for(CORE_METRIC_COSINE, 24), points);
  const Vector reuser = GENERATE(Vector(), Vector(24, 0.0F));
  const size_t interrupted_at = GENERATE(1, 400, 900);
  const size_t doomed = GENERATE(150, 700);

  const std::vector<CoreRow> before = host.search(points[0], SIZE_MAX, without_numbers());
  size_t count = 0;
  std::vector<CoreRow> found = host.search(points[0], SIZE_MAX, without_numbers(), [&](CoreRow) {
    if (++count != interrupted_at) return true;
    const size_t first = count - std::min<size_t>(count, 140);
    for (size_t i = first; i < first + doomed; ++i) host.delete_from_table(before[i]);
    host.vacuum();
    for (size_t i = 0; i < 700; ++i) host.insert(reuser);
    return true;
  });
  std::vector<CoreRow> wanted = ascending(before);
  for (auto* rows : {&found, &wanted}) {
    std::erase_if(*rows, [&](CoreRow row) { return !host.is_live(row); });
  }
  CHECK(ascending(found) == wanted);
}

TEST_CASE("a cutoff keeps every row within it, and the NaNs and NULLs", "[ordering]") {
  Generator generator(3);
  const std::vector<Vector> points = awkward_points(generator, 24);
  MemoryHost host = built(options_for(GENERATE(metrics()), 24), points);
  const Vector& copied = points.back();
  for (const Vector& query : {copied, scaled(copied, 1e20F), scaled(copied, 0), Vector()}) {
    const std::vector<SortKey> keys = keys_of(host, host.live_rows(), query);
    const std::vector<SortKey> sorted = exact_keys(host, query);
    for (const double cutoff :
         {-HUGE_VAL, -1.0, sorted[20].second, sorted[400].second, HUGE_VAL, std::nan("")}) {
      for (const CoreOrder order : kOrders) {
        CAPTURE(host.options.metric, query, cutoff, order);
        const auto is_beyond = [&](CoreRow row) {
          return keys[row - 1].first == 0 && keys[row - 1].second > cutoff;
        };
        std::vector<CoreRow> wanted = host.live_rows();
        std::erase_if(wanted, is_beyond);
        std::vector<CoreRow> rows =
            host.search(query, SIZE_MAX, with_cutoff(order, cutoff, 100'000));
        CHECK(std::erase_if(rows, is_beyond) <= 301);
        REQUIRE(ascending(rows) == wanted);
      }
    }
  }
}

TEST_CASE("a cutoff costs what a limit of as many rows does", "[ordering][slow]") {
  MemoryHost& host = unstructured();
  const size_t within = GENERATE(3, 50);
  Generator generator(6);
  double time = 0;
  double plain_time = 0;
  size_t misses = 0;
  size_t plain_misses = 0;
  for (size_t i = 0; i < 20; ++i) {
    const Vector query = gaussian(generator, 32);
    const std::vector<CoreRow> truth = host.search(query, within, {.order = CORE_ORDER_EXACT});
    const double cutoff = key_of(host, truth.back(), query).second;
    misses += missed(
        truth, host.search(query, SIZE_MAX, with_cutoff(CORE_ORDER_RELAXED, cutoff, 100'000)));
    time += host.last_scan.time;
    plain_misses += missed(truth, host.search(query, std::max(within, kPage)));
    plain_time += host.last_scan.time;
  }
  CHECK(time <= plain_time * (within < kPage ? 1 : 1.5));
  CHECK(misses <= plain_misses);
}

TEST_CASE("sorted order shows ties whole", "[ordering]") {
  Generator generator(7);
  std::vector<Vector> points = clusters(generator, 1000, 200, 3);
  // Under cosine, multiples of a vector may share its node and still differ in their distances.
  const std::vector<Vector> originals(points.begin(), points.begin() + 8);
  for (size_t i = 0; i < 1200; ++i) {
    points.push_back(scaled(originals[i % 8], i % 5 == 0 ? static_cast<float>(i + 1) : 1));
  }
  std::ranges::shuffle(points, generator);
  MemoryHost host = built(options_for(GENERATE(CORE_METRIC_L2, CORE_METRIC_COSINE), 200), points);
  for (const Vector& query : queries_near(generator, originals, 6)) {
    std::vector<Entry> all;
    for (const CoreRow row : host.live_rows()) all.emplace_back(key_of(host, row, query), row);
    std::ranges::sort(all);
    for (const size_t count : {1, 10, 160}) {
      // The graph may miss a vector, but not a part of a tie.
      const std::vector<Entry> page = next_page(host, query, count, kBeforeAll);
      std::vector<Entry> whole_ties = all;
      std::erase_if(whole_ties, [&](const Entry& entry) {
        return !std::ranges::binary_search(page, entry.first, {}, &Entry::first);
      });
      whole_ties.resize(count);
      CHECK((page == whole_ties));
    }
  }
}

TEST_CASE("seeing past many copies of a vector takes no deep search", "[ordering][slow]") {
  Generator generator(9);
  std::vector<Vector> points = clusters(generator, 6000, 32, 3);
  points.insert(points.end(), 3000, points[0]);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 32), points);
  CHECK(next_page(host, points[0], kPage, kBeforeAll).back().second == 6009);
  CHECK(host.last_scan.sequential_passes == 0);
  CHECK(host.last_scan.hops < 400);
}

TEST_CASE("ten pages miss no more than one limit, and repeat nothing", "[ordering][slow]") {
  MemoryHost& host = unstructured();
  const Search paged{.hint = kPage, .adjust = [](CoreQuery& query) { query.in_pages = true; }};
  Generator generator(8);
  size_t at_once = 0;
  size_t by_offset = 0;
  size_t by_keyset = 0;
  for (size_t i = 0; i < 20; ++i) {
    const Vector query = gaussian(generator, 32);
    const std::vector<CoreRow> truth = host.search(query, 100, {.order = CORE_ORDER_EXACT});
    at_once += missed(truth, host.search(query, 100));

    const std::vector<CoreRow> stream = host.search(query, 100, paged);
    by_offset += missed(truth, stream);
    CHECK(host.search(query, kPage) == std::vector(stream.begin(), stream.begin() + kPage));
    CHECK(host.search(query, 40, paged) == std::vector(stream.begin(), stream.begin() + 40));

    std::vector<CoreRow> rows;
    for (Entry last = kBeforeAll; rows.size() < 100;) {
      for (const Entry& entry : next_page(host, query, kPage, last)) {
        rows.push_back(entry.second);
        last = entry;
      }
    }
    by_keyset += missed(truth, rows);
  }
  CHECK(by_offset <= at_once);
  CHECK(by_keyset <= at_once);
}

TEST_CASE("deep pages hold the rows of their ranks", "[ordering][slow]") {
  MemoryHost& host = unstructured();
  const Vector query(32, 0.5F);
  const Search paged{.hint = kPage, .adjust = [](CoreQuery& request) { request.in_pages = true; }};
  std::vector<SortKey> keys = keys_of(host, host.search(query, SIZE_MAX, paged), query);
  const std::vector<SortKey> exact = exact_keys(host, query);
  REQUIRE(keys.size() == exact.size());
  for (auto page = keys.begin(); page != keys.end(); page += kPage) std::sort(page, page + kPage);
  CHECK(std::equal(keys.begin() + 1000, keys.end(), exact.begin() + 1000));
}

TEST_CASE("a scan counts its time by the cost model", "[ordering][slow]") {
  MemoryHost& host = unstructured();
  const Vector query(32, 0.5F);
  const auto times = [](uint64_t count, double each) { return static_cast<double>(count) * each; };
  for (const CoreOrder order : kOrders) {
    host.search(query, 10, {.order = order});
    const CoreScanCounts& counts = host.last_scan;
    const double expected = times(counts.hops, core_hop_time(32)) +
                            times(counts.rechecks, core_recheck_time(32, 128)) +
                            times(counts.rows_ranked, core_code_time(32));
    CHECK(std::abs(counts.time / expected - 1) < 0.05);
  }
}

}  // namespace pgdisk::test
