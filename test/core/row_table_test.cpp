// The row table's tree, and what VACUUM gains from it.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "layout/index.h"
#include "samples.h"

namespace pgdisk::test {
namespace {

// So many that a leaf holds only some thirty rows.
constexpr int kWideDims = 1700;

Metapage metapage_of(const MemoryHost& host) {
  return Metapage::checked(host.pages[kMetaBlock].data());
}

size_t levels_of(const MemoryHost& host) {
  return RowPage(host.pages[metapage_of(host).row_root].data(), 0).header().level + size_t{1};
}

size_t table_pages(const MemoryHost& host) {
  return std::ranges::count(host.pages, PageKind::kRowTable,
                            [](const Page& page) { return kind_of(page.data()); });
}

MemoryHost empty_index(int dims, bool update_combining, Heap heap = {}) {
  CoreOptions options = options_for(CORE_METRIC_L2, dims);
  options.update_combining = update_combining;
  MemoryHost host(options);
  host.heap = heap;
  host.build();
  return host;
}

// An exact scan reads the row table, and verification the records.
void check_whole(MemoryHost& host) {
  const std::vector<CoreRow> live = host.live_rows();
  REQUIRE(std::ranges::includes(host.verify(), live));
  std::vector<CoreRow> found =
      host.search(Vector(host.options.dimensions, 1), SIZE_MAX, {.order = CORE_ORDER_EXACT});
  std::ranges::sort(found);
  REQUIRE(found == live);
}

}  // namespace

TEST_CASE("the row table adds at most a tenth, and a page to a small index", "[rows][slow]") {
  const int dims = GENERATE(3, 32, 128, 768);
  const auto make = GENERATE(&built, &grown);
  CAPTURE(dims, make == &built);
  Generator generator(1);
  MemoryHost host = make(options_for(CORE_METRIC_L2, dims),
                         clusters(generator, dims > 100 ? 1200 : 5000, dims, 3));
  CHECK(table_pages(host) * 10 <= host.pages.size() - table_pages(host));
  CHECK(table_pages(make(host.options, clusters(generator, 10, dims, 1))) == 1);
}

TEST_CASE("the row table survives a crash after any write of a split or a purge", "[rows][slow]") {
  // NULLs fill leaves slowly but cheaply. Each heap splits them in another place.
  const auto [combining, heap] = GENERATE(table<bool, Heap>({
      {false, {.rows_per_block = 291}},
      {true, {.rows_per_block = 1, .first_block = 4'290'000'000, .stripes = 2}},
  }));
  Generator generator(2);
  MemoryHost host = empty_index(8, combining, heap);
  size_t checks = 0;
  std::pair<size_t, uint32_t> last_shape;
  size_t writes_since_change = 0;
  host.after_write = [&] {
    // The writes around each new page and each mark, and a sample of the others.
    const std::pair shape(table_pages(host), metapage_of(host).row_leaves);
    if (std::exchange(last_shape, shape) != shape) writes_since_change = 0;
    ++writes_since_change;
    if (writes_since_change > 5 && writes_since_change % 100 != 0) return;
    MemoryHost survivor = host.after_crash();
    check_whole(survivor);
    survivor.insert(gaussian(generator, 8));
    survivor.vacuum();
    REQUIRE(survivor.verify() == survivor.live_rows());
    ++checks;
  };
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 1000; ++i) host.insert(i % 3 == 0 ? gaussian(generator, 8) : Vector());
    for (const CoreRow row : host.live_rows()) host.delete_from_table(row);
    host.vacuum();
    CHECK(metapage_of(host).row_leaves == 0);
  }
  CHECK(levels_of(host) == 2);
  CHECK(checks > 50);
}

TEST_CASE("a large row table is sorted beyond memory, and grows a level", "[rows][slow]") {
  MemoryHost host(options_for(CORE_METRIC_L2, 8));
  host.heap = {.rows_per_block = 200, .block_step = 50, .stripes = 64};
  const size_t rows = GENERATE(398'000, 420'000);
  for (size_t i = 0; i < rows; ++i) host.add_to_table({});
  host.build(size_t{1} << 20);
  CHECK(host.open_files() == 0);
  CHECK(levels_of(host) == (rows < 400'000 ? 2 : 3));
  for (size_t i = 0; i < 64 * 50; ++i) host.insert({});
  CHECK(levels_of(host) == 3);
  check_whole(host);
  CHECK(host.remove_rows().rows == host.live_rows().size());
}

TEST_CASE("leaves may split under a scan and under VACUUM", "[rows][slow]") {
  Generator generator(3);
  MemoryHost host = empty_index(kWideDims, false, {.stripes = 5});
  const auto insert_some = [&](int count) {
    while (count-- > 0) host.insert(gaussian(generator, kWideDims));
  };
  insert_some(100);
  for (CoreRow row = 1; row <= 100; row += 2) host.delete_from_table(row);
  int bursts = 0;
  bool is_nested = false;
  host.at_yield = [&] {
    if (host.is_writer_running() || bursts == 0 || std::exchange(is_nested, true)) return;
    --bursts;
    insert_some(25);
    is_nested = false;
  };

  const std::vector<CoreRow> visible = host.live_rows();
  const size_t pages = table_pages(host);
  bursts = 5;
  std::vector<CoreRow> found =
      host.search(Vector(kWideDims, 1), SIZE_MAX, {.order = CORE_ORDER_EXACT});
  std::ranges::sort(found);
  CHECK(found == visible);
  CHECK(table_pages(host) > pages);

  bursts = 5;
  CHECK(host.remove_rows().rows_removed == 50);
  CHECK(host.verify() == host.live_rows());
}

TEST_CASE("bulk deletion reads only the records that it changes", "[rows]") {
  Generator generator(4);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 32), clusters(generator, 3000, 32, 3));
  for (CoreRow row = 1; row <= 3000; row += 200) host.delete_from_table(row);
  host.is_cold = true;
  const CoreVacuumCounts counts = host.remove_rows();
  CHECK(counts.rows == 2985);
  CHECK(counts.rows_removed == 15);
  const uint32_t fixed_pages =
      Index::first_record_block(metapage_of(host).shape) + metapage_of(host).later_centres;
  CHECK(host.cold_blocks_read.size() <= fixed_pages + table_pages(host) + 15);
  CHECK(metapage_of(host).dead_records == 15);
}

TEST_CASE("a node that only led to its lists goes with them", "[rows]") {
  MemoryHost host = built(options_for(CORE_METRIC_L2, 8), std::vector<Vector>(500, Vector(8, 1)));
  for (const CoreRow row : host.live_rows()) host.delete_from_table(row);
  host.vacuum();
  host.consolidate();
  CHECK(host.stats().nodes == 0);
  CHECK(host.stats().tombstones == 0);
}

TEST_CASE("a purged index is as quick to read as a small one, and fills again", "[rows][slow]") {
  Generator generator(5);
  const std::vector<Vector> points = clusters(generator, 6000, 128, 3);
  CoreOptions options = options_for(CORE_METRIC_L2, 128);
  options.update_combining = GENERATE(false, true);
  MemoryHost purged = built(options, points);
  const size_t pages = purged.pages.size();
  for (const CoreRow row : purged.live_rows()) purged.delete_from_table(row);
  purged.vacuum();

  // The hints about free slots are lost too.
  MemoryHost host = purged.after_crash();
  CHECK(host.remove_rows().empty_pages >= 6000 / metapage_of(host).shape.slots_per_page() * 9 / 10);
  for (size_t i = 0; i < 100; ++i) host.insert(points[i]);
  check_whole(host);
  CHECK(host.last_scan.pages_read < 10);
  // A NULL query sweeps the records.
  CHECK(host.search({}, SIZE_MAX).size() == 100);
  CHECK(host.last_scan.pages_read < (options.update_combining ? 1500 : 120));

  for (CoreRow row = 6001; row <= 6050; ++row) host.delete_from_table(row);
  host.is_cold = true;
  host.cold_blocks_read.clear();
  host.vacuum();
  CHECK(host.cold_blocks_read.size() < pages / 5);

  for (size_t i = 0; i < 3000; ++i) host.insert(points[i]);
  check_whole(host);
  CHECK(host.pages.size() <= pages * 105 / 100);
}

}  // namespace pgdisk::test
