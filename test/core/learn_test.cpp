// Queries that are unlike the rows: the filter for inner products, and learned edges.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "layout/blob.h"
#include "quantize/denoiser.h"
#include "samples.h"

namespace pgdisk::test {
namespace {

constexpr size_t kRows = 2200;  // just enough to learn
constexpr size_t kFlatDims = 3;

// As in a language model's token table, the first few dimensions are the same for every row.
std::vector<Vector> flat_rows(Generator& generator, size_t count, size_t dims) {
  std::vector<Vector> rows = clusters(generator, count, dims, count / 20, 4);
  for (Vector& row : rows) std::fill_n(row.begin(), kFlatDims, 1.0F);
  return rows;
}

// Their products with those rows are all far below zero.
std::vector<Vector> steep_queries(Generator& generator, const std::vector<Vector>& rows,
                                  size_t count) {
  std::vector<Vector> queries = queries_near(generator, rows, count);
  for (Vector& query : queries) std::fill_n(query.begin(), kFlatDims, -200.0F);
  return queries;
}

std::vector<Vector> gaussians(Generator& generator, size_t count, size_t dims) {
  std::vector<Vector> vectors(count);
  for (Vector& vector : vectors) vector = gaussian(generator, dims);
  return vectors;
}

// Each lies between two rows that are far apart, and finds the neighbours of both.
std::vector<Vector> between_pairs(Generator& generator, const std::vector<Vector>& rows,
                                  size_t count) {
  std::vector<Vector> queries;
  for (size_t i = 0; i < count; ++i) {
    Vector& query = queries.emplace_back(gaussian(generator, rows[0].size(), 0.05F));
    for (size_t dim = 0; dim < query.size(); ++dim) {
      query[dim] += (rows[i % 20 * 50][dim] + rows[i % 20 * 50 + 1000][dim]) / 2;
    }
  }
  return queries;
}

double mean_reads(MemoryHost& host, const std::vector<Vector>& queries, const Search& how = {}) {
  double reads = 0;
  for (const Vector& query : queries) {
    host.search(query, 10, how);
    reads += static_cast<double>(host.last_scan.pages_read);
  }
  return reads / static_cast<double>(queries.size());
}

TEST_CASE("the filter keeps the directions in which rows differ, and drops the others") {
  constexpr size_t kDims = 48;
  Generator generator(1);
  FilterFit fit(kDims);
  for (Vector& difference : gaussians(generator, 3000, kDims)) {
    difference[1] = difference[0];
    fit.add(difference.data());
  }
  fit.add(Vector(kDims).data());
  CHECK(fit.size() == 3000);

  std::vector<Vector> filter;
  fit.finish([] {},
             [&](std::span<const int16_t> row) {
               filter.push_back(scaled(Vector(row.begin(), row.end()), kFilterUnit));
             });
  REQUIRE(filter.size() == kDims);
  for (size_t i = 0; i < kDims; ++i) {
    CHECK(std::abs(filter[i][0] - filter[i][1]) < 1e-3);
    CHECK((i < 2 ? 2 : 1) * filter[i][i] > 0.7);
  }
}

TEST_CASE("a part of the query that all rows share costs a search by inner product little") {
  Generator generator(2);
  const std::vector<Vector> rows = flat_rows(generator, kRows, 64);
  const std::vector<Vector> queries = steep_queries(generator, rows, 20);
  MemoryHost host = built(options_for(CORE_METRIC_INNER_PRODUCT, 64), rows);
  const Search by_codes{.adjust = ask_for_every_block};
  const double before = mean_reads(host, queries);
  const double before_by_codes = mean_reads(host, queries, by_codes);

  host.learn_again();
  host.verify();
  CHECK(mean_reads(host, queries) < before / 4);
  CHECK(mean_reads(host, queries, by_codes) < before_by_codes / 4);
  CHECK(recall(host, queries, 10) >= 0.95);
  CHECK(recall(host, queries, 10, by_codes) >= 0.98);

  // The filter knows of no row that differs there.
  Vector odd = rows[7];
  std::fill_n(odd.begin(), kFlatDims, -9.0F);
  const std::vector<CoreRow> best = {host.insert(odd)};
  for (const Vector& query : queries) {
    CHECK(host.search(query, 10, by_codes).front() == best.front());
    CHECK(host.search(query, 10).front() == best.front());
  }
}

TEST_CASE("a sample gives edges between the rows that its queries find together") {
  // One metric's searches miss some thirty rows, which is too few to compare.
  double missed_before = 0;
  double missed_after = 0;
  for (const CoreMetric metric : {CORE_METRIC_L2, CORE_METRIC_COSINE, CORE_METRIC_INNER_PRODUCT}) {
    CAPTURE(metric);
    Generator generator(3);
    const std::vector<Vector> rows = gaussians(generator, kRows, 64);
    CoreOptions options = options_for(metric, 64);
    options.max_neighbors = 16;
    MemoryHost host = built(options, rows);
    const std::vector<Vector> queries = between_pairs(generator, rows, 100);
    const Search short_search{.pool = 10};
    missed_before += 1 - recall(host, queries, 10, short_search);
    const double reads = mean_reads(host, queries, short_search);

    CHECK(host.learn(between_pairs(generator, rows, 100)) == 100);
    CHECK(host.verify().size() == kRows);
    CHECK(host.stats().learned_edges > 100);
    missed_after += 1 - recall(host, queries, 10, short_search);
    CHECK(mean_reads(host, queries, short_search) < reads * 1.1);
  }
  CHECK(missed_after < missed_before * 0.85);
}

TEST_CASE("searches leave the graph early if trials have shown it to be slower than a pass") {
  Generator generator(10);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 96), gaussians(generator, kRows, 96));
  const Vector query = gaussian(generator, 96);
  host.search(query, 10);
  REQUIRE(host.last_scan.hops > 100);

  host.learn(gaussians(generator, 150, 96));
  host.search(query, 10);
  CHECK(host.last_scan.hops < 50);
  CHECK(host.last_scan.sequential_passes == 1);

  host.search(query, 10, {.pool = 10});
  CHECK(host.last_scan.sequential_passes == 0);
}

TEST_CASE("what an index has learned outlasts its rows", "[slow]") {
  Generator generator(4);
  std::vector<Vector> rows = gaussians(generator, kRows, 16);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 16), rows);
  host.learn(between_pairs(generator, rows, 100));
  const uint64_t learned = host.stats().learned_edges;
  REQUIRE(learned > 1000);

  for (const Vector& row : gaussians(generator, 300, 16)) host.insert(row);
  CHECK(host.stats().learned_edges == learned);

  for (CoreRow row = 1; row <= kRows; ++row) {
    host.delete_from_table(row);
    host.insert(scaled(rows[row - 1], 1.001F));
  }
  host.vacuum();
  host.verify();
  CHECK(host.stats().learned_edges < learned / 2);
  host.learn_again();
  host.verify();
  CHECK(host.stats().learned_edges > learned * 9 / 10);
  CHECK(host.stats().sample_queries == 100);

  const uint64_t written = host.pages_written;
  host.learn_again();
  CHECK(host.pages_written == written);
}

TEST_CASE("what an index has learned outlasts merges", "[slow]") {
  Generator generator(9);
  const std::vector<Vector> rows = gaussians(generator, kRows, 16);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 16), rows);
  host.learn(between_pairs(generator, rows, 100));
  const uint64_t learned = host.stats().learned_edges;

  // The first patches the old nodes, and the second has them choose all their edges again.
  for (const size_t count : {kRows / 2, 2 * kRows}) {
    std::vector<NewRow> batch;
    for (const Vector& row : gaussians(generator, count, 16)) batch.push_back({row});
    host.write(batch);
    host.verify();
    CHECK(host.stats().learned_edges >= learned * 9 / 10);
  }
}

TEST_CASE("learning may be overtaken or cut short anywhere") {
  Generator generator(5);
  const std::vector<Vector> rows = gaussians(generator, kRows + 400, 16);
  CoreOptions options = options_for(CORE_METRIC_INNER_PRODUCT, 16);
  options.update_combining = GENERATE(false, true);
  MemoryHost host = built(options, rows);
  const std::vector<Vector> sample = gaussians(generator, 300, 16);

  size_t yields = 0;
  CoreRow deleted = 0;
  bool is_busy = false;
  host.at_yield = [&] {
    if (is_busy || ++yields % 800 != 0) return;
    is_busy = true;
    host.after_crash().verify();
    host.insert(gaussian(generator, 16));
    for (int i = 0; i < 40; ++i) host.delete_from_table(++deleted);
    host.remove_rows();
    if (!host.is_writer_running()) host.consolidate();
    is_busy = false;
  };
  host.learn(sample);
  host.at_yield = nullptr;
  REQUIRE(deleted >= 120);
  CHECK(host.verify() == host.live_rows());

  size_t writes = 0;
  host.after_write = [&] {
    if (++writes == 20) throw ServerError{};
  };
  CHECK_THROWS_AS(host.learn(gaussians(generator, 200, 16)), CoreFailure);
  host.after_write = nullptr;
  CHECK(host.verify() == host.live_rows());
  CHECK(host.stats().sample_queries == 300);
}

TEST_CASE("each large key learns within its own graph") {
  const auto edges_learned_with = [](size_t large_keys) {
    Generator generator(6);
    CoreOptions options = options_for(CORE_METRIC_COSINE, 16);
    options.has_keys = true;
    MemoryHost host(options);
    for (size_t i = 0; i < large_keys * kRows + 50; ++i) {
      host.add_to_table(gaussian(generator, 16), i < 50 ? 9 : i % large_keys);
    }
    host.build();
    host.learn(gaussians(generator, 10, 16));
    host.verify();
    return host.stats().learned_edges;
  };
  CHECK(edges_learned_with(2) > edges_learned_with(1) * 3 / 2);
}

TEST_CASE("a new sample takes the place and the pages of the last") {
  Generator generator(7);
  MemoryHost host = built(options_for(CORE_METRIC_COSINE, 200), gaussians(generator, 10, 200));
  std::vector<Vector> sample = gaussians(generator, 100, 200);
  CHECK(host.learn(sample) == 100);
  const size_t pages = host.pages.size();

  sample.resize(60);
  sample[0].clear();
  sample[1] = Vector(200);
  CHECK(host.learn(sample) == 58);
  CHECK(host.learn({sample[0], sample[1]}) == 0);
  CHECK(host.stats().sample_queries == 58);
  CHECK(host.pages.size() == pages);
  host.verify();
}

TEST_CASE("damage to the pages of a sample is reported") {
  Generator generator(11);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 16), gaussians(generator, 10, 16));
  host.learn(gaussians(generator, 10, 16));
  Page& root = host.pages.at(Metapage::checked(host.pages[kMetaBlock].data()).sample_root);
  // The root's counts, and its first block.
  const size_t offset = GENERATE(offsetof(BlobHeader, pages_in_use), sizeof(BlobHeader));
  store_unaligned(GENERATE(uint32_t{1}, UINT32_MAX), &root[kPageBodyOffset + offset]);
  try {
    host.verify();
    FAIL("it passed");
  } catch (const CoreFailure& failure) {
    CHECK(failure.kind == CORE_ERROR_DAMAGED);
  }
}

TEST_CASE("an index of format 1 learns nothing") {
  Generator generator(8);
  CoreOptions options = options_for(CORE_METRIC_INNER_PRODUCT, 16);
  options.format_version = 1;
  MemoryHost host = built(options, gaussians(generator, kRows, 16));
  host.pages_written = 0;
  host.learn_again();
  CHECK(host.learn(gaussians(generator, 10, 16)) == 0);
  CHECK(host.pages_written == 0);
}

}  // namespace
}  // namespace pgdisk::test
