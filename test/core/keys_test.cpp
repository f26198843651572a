#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "damage.h"
#include "layout/index.h"
#include "matches.h"
#include "samples.h"

namespace pgdisk::test {
namespace {

using Keys = std::vector<CoreKey>;
using Catch::Matchers::ContainsSubstring;

constexpr int kDims = 8;

MemoryHost keyed(CoreMetric metric = CORE_METRIC_L2, bool combining = false, int dims = kDims) {
  CoreOptions options = options_for(metric, dims);
  options.update_combining = combining;
  options.has_keys = true;
  MemoryHost host(options);
  host.build();
  return host;
}

// Keys from the whole range, the least and the greatest among them.
CoreKey key_number(uint64_t number) {
  return number == 1 ? CORE_KEY_LIMIT - 1 : number * 0x9e3779b97f4a7c15 % CORE_KEY_LIMIT;
}

// Key n gets about 1 / n of the rows.
CoreKey skewed_key(Generator& generator, double count) {
  return key_number(std::lround(std::pow(count, std::generate_canonical<double, 30>(generator))) -
                    1);
}

// The copies and the rows outside the graph are the same for every key.
Vector any_vector(Generator& generator) {
  switch (generator() % 12) {
    case 0:
      return {};
    case 1:
    case 2:
      return Vector(kDims, static_cast<float>(generator() % 3));
    case 3:
      return gaussian(generator, kDims, generator() % 4 == 0 ? 1e20F : 30);
    default:
      return gaussian(generator, kDims);
  }
}

// `keys` is borrowed.
Search naming(const Keys& keys, Search how = {.hint = 5}) {
  how.adjust = [&keys](CoreQuery& query) {
    query.names_keys = true;
    query.keys = keys.data();
    query.key_count = keys.size();
  };
  return how;
}

std::vector<CoreRow> rows_of(const MemoryHost& host, const Keys& keys) {
  std::vector<CoreRow> rows = host.live_rows();
  std::erase_if(rows, [&](CoreRow row) { return !std::ranges::contains(keys, host.key_of(row)); });
  return rows;
}

std::vector<CoreRow> sorted(std::vector<CoreRow> rows) {
  std::ranges::sort(rows);
  return rows;
}

Vector usual_query() { return Vector(kDims, 0.5F); }

// The index is sound, and a scan of each key, or of none, returns just its rows.
void check_whole(MemoryHost& host, size_t key_count) {
  REQUIRE(std::ranges::includes(host.verify(), host.live_rows()));
  REQUIRE(sorted(host.search(usual_query(), SIZE_MAX, {.hint = 5})) == host.live_rows());
  for (size_t number = 0; number < key_count; ++number) {
    const Keys keys = {key_number(number)};
    REQUIRE(sorted(host.search(usual_query(), SIZE_MAX, naming(keys))) == rows_of(host, keys));
  }
}

void delete_if(MemoryHost& host, const std::function<bool(CoreRow)>& is_chosen) {
  for (const CoreRow row : host.live_rows()) {
    if (is_chosen(row)) host.delete_from_table(row);
  }
}

double recall_in(MemoryHost& host, const Keys& keys, const std::vector<Vector>& queries) {
  const std::vector<CoreRow> rows = rows_of(host, keys);
  const size_t k = std::min<size_t>(10, rows.size());
  size_t hits = 0;
  for (const Vector& query : queries) {
    std::vector<SortKey> truth = keys_of(host, rows, query);
    std::ranges::sort(truth);
    const std::vector<CoreRow> found = host.search(query, 10, naming(keys, {}));
    REQUIRE(found.size() == k);
    REQUIRE(std::ranges::includes(rows, sorted(found)));
    truth.resize(k);
    hits += count_matches(truth, keys_of(host, found, query));
  }
  return static_cast<double>(hits) / static_cast<double>(k * queries.size());
}

}  // namespace

TEST_CASE("each key is searched by itself, whatever its size", "[keys][slow]") {
  constexpr int kWideDims = 32;
  const auto metric = GENERATE(CORE_METRIC_L2, CORE_METRIC_INNER_PRODUCT);
  const bool is_grown = GENERATE(false, true);
  CAPTURE(metric, is_grown);
  Generator generator(1);
  std::vector<Vector> points = clusters(generator, 9000, kWideDims, 10);
  const std::vector<Vector> queries = queries_near(generator, points, 30);
  std::ranges::shuffle(points, generator);
  MemoryHost host = keyed(metric, false, kWideDims);
  for (const Vector& point : points) {
    const CoreKey key = skewed_key(generator, generator() % 2 == 0 ? 4 : 2000);
    is_grown ? host.insert(point, key) : host.add_to_table(point, key);
  }
  if (!is_grown) host.build(size_t{1} << 30, 2);
  CHECK(host.verify() == host.live_rows());

  for (const uint64_t number : {0, 1, 3, 6, 12, 40, 150}) {
    CAPTURE(number);
    CHECK(recall_in(host, {key_number(number)}, queries) >= 0.95);
    CHECK(host.last_scan.rows_ranked == 0);
    CHECK(host.last_scan.pages_read < 3 * rows_of(host, {key_number(number)}).size() + 20);
  }
  CHECK(recall_in(host, {key_number(2), key_number(40), key_number(1), key_number(2), 77},
                  queries) >= 0.95);
  CHECK(host.last_scan.hops > 0);
  CHECK(recall(host, queries, 10) >= 0.95);
  CHECK(host.last_scan.hops == 0);
  CHECK(host.search(queries[0], 10, naming({77})).empty());
  CHECK(host.search(queries[0], 10, naming({})).empty());
}

TEST_CASE("a key's rows come in every order, for every kind of query", "[keys]") {
  Generator generator(2);
  MemoryHost host = keyed(GENERATE(CORE_METRIC_L2, CORE_METRIC_COSINE, CORE_METRIC_INNER_PRODUCT));
  for (int i = 0; i < 1500; ++i)
    host.add_to_table(any_vector(generator), skewed_key(generator, 30));
  host.build();
  check_whole(host, 30);
  CHECK(host.stats().keys == 30);
  for (const Keys& keys : {Keys{key_number(1)}, Keys{key_number(20), key_number(0)}}) {
    for (const Vector& query : {usual_query(), Vector(), Vector(kDims, 0), Vector(kDims, 1e20F)}) {
      const std::vector<CoreRow> rows = rows_of(host, keys);
      std::vector<SortKey> truth = keys_of(host, rows, query);
      std::ranges::sort(truth);
      const Search exact = naming(keys, {.order = CORE_ORDER_EXACT});
      CHECK(keys_of(host, host.search(query, SIZE_MAX, exact), query) == truth);
      CHECK(sorted(host.search(query, SIZE_MAX, naming(keys))) == rows);
      CHECK(sorted(host.search(query, SIZE_MAX, {.hint = 5})) == host.live_rows());
    }
  }
}

TEST_CASE("many keys are built beyond memory, at little cost in size", "[keys][slow]") {
  constexpr int kWideDims = 128;
  Generator generator(3);
  MemoryHost host = keyed(CORE_METRIC_L2, false, kWideDims);
  const std::vector<Vector> points = clusters(generator, 40'000, kWideDims, 10);
  for (const Vector& point : points) {
    host.add_to_table(point, generator() % 4 == 0 ? 5 : key_number(generator() % 20'000));
    if (generator() % 4 == 0) host.add_to_table({}, 5);
  }
  host.build(0, 2);
  CHECK(host.bytes_spilled > 0);
  CHECK(host.open_files() == 0);
  CHECK(host.verify() == host.live_rows());
  CHECK(recall_in(host, {5}, queries_near(generator, points, 10)) >= 0.95);
  CHECK(host.pages.size() < 1.15 * points.size() / host.stats().shape.slots_per_page);
}

TEST_CASE("with keys, every prefix of the page writes is a valid index", "[keys][slow]") {
  const unsigned seed = GENERATE(1, 2, 3);
  CAPTURE(seed);
  MemoryHost host = keyed(static_cast<CoreMetric>(seed), seed == 2);
  Generator generator(seed);
  size_t writes = 0;
  host.after_write = [&] {
    MemoryHost survivor = host.after_crash();
    check_whole(survivor, 5);
    if (++writes % 7 != 0) return;
    for (int round = 0; round < 2; ++round) {
      for (int number = 0; number < 5; ++number)
        survivor.insert(any_vector(generator), key_number(number));
      survivor.vacuum();
    }
    check_whole(survivor, 5);
  };
  for (const unsigned percent : {30, 100, 90}) {
    for (int i = 0; i < 80; ++i) {
      host.insert(any_vector(generator), i % 3 == 0 ? skewed_key(generator, 5) : 0);
    }
    delete_if(host, [&](CoreRow) { return generator() % 100 < percent; });
    host.remove_rows();
    for (int i = 0; i < 5; ++i) host.insert(any_vector(generator), skewed_key(generator, 5));
    host.consolidate();
  }
  CHECK(writes > 500);
}

TEST_CASE("keys grow, shrink and go, and leave nothing behind", "[keys]") {
  Generator generator(4);
  MemoryHost host = keyed(CORE_METRIC_INNER_PRODUCT, GENERATE(false, true));
  host.insert(usual_query(), 0);
  size_t pages = 0;
  for (uint64_t round = 0; round < 4; ++round) {
    for (uint64_t i = 0; i < 1500; ++i) {
      host.insert(any_vector(generator), key_number(1000 * round + (i % 2 == 0 ? 1 : i / 2)));
    }
    check_whole(host, 3);
    delete_if(host, [](CoreRow row) { return row > 1; });
    host.vacuum();
    host.vacuum();
    check_whole(host, 3);
    if (round == 1) pages = host.pages.size();
  }
  CHECK(host.stats().keys == 1);
  CHECK(host.pages.size() < pages * 13 / 10);
}

TEST_CASE("a new key waits for no other, and a large one fills its own pages", "[keys]") {
  Generator generator(5);
  MemoryHost host = keyed();
  for (int i = 0; i < 6000; ++i) host.insert(gaussian(generator, kDims), key_number(i % 4));
  host.exclusive_writer_locks = 0;
  const size_t pages = host.pages.size();
  for (int i = 0; i < 200; ++i) host.insert(gaussian(generator, kDims), key_number(10 + i));
  CHECK(host.exclusive_writer_locks == 0);
  CHECK(host.pages.size() < pages + 40);

  host.is_cold = true;
  host.search(usual_query(), SIZE_MAX, naming({0}, {.order = CORE_ORDER_EXACT}));
  CHECK(host.cold_blocks_read.size() < pages * 4 / 10);
}

TEST_CASE("a scan keeps to its key while other keys take over its slots", "[keys][slow]") {
  Generator generator(6);
  MemoryHost host = keyed(CORE_METRIC_L2, GENERATE(false, true));
  const Keys keys = {0};
  std::vector<CoreRow> lasting;
  while (lasting.size() < 150) lasting.push_back(host.insert(any_vector(generator), 0));
  const auto churn = [&] {
    delete_if(host, [&](CoreRow row) { return row > lasting.back() && generator() % 3 != 0; });
    host.vacuum();
    for (int i = 0; i < 150; ++i) host.insert(any_vector(generator), generator() % 3);
  };
  for (int trial = 0; trial < 24; ++trial) {
    for (int i = 0; i < 300; ++i) host.insert(any_vector(generator), 0);
    delete_if(host, [&](CoreRow row) { return row > lasting.back(); });
    int yields_left = 1 + trial / 2;
    host.at_yield = [&] {
      if (--yields_left == 0) churn();
    };
    const Search how{.order = trial % 2 == 0 ? CORE_ORDER_RELAXED : CORE_ORDER_EXACT, .hint = 5};
    CHECK(sorted(host.search(usual_query(), SIZE_MAX, naming(keys, how))) == lasting);
    host.at_yield = nullptr;
  }
  check_whole(host, 1);
}

TEST_CASE("inserts keep to their keys while VACUUM runs", "[keys][slow]") {
  Generator generator(7);
  MemoryHost host = keyed(CORE_METRIC_INNER_PRODUCT, GENERATE(false, true));
  bool is_nested = false;
  for (int round = 0; round < 12; ++round) {
    for (int i = 0; i < 400; ++i) host.insert(any_vector(generator), skewed_key(generator, 12));
    const CoreKey doomed = key_number(round % 4);
    delete_if(host,
              [&](CoreRow row) { return host.key_of(row) == doomed || generator() % 3 == 0; });
    host.at_yield = [&] {
      if (is_nested || host.is_writer_running() || host.is_key_locked() || generator() % 3 != 0)
        return;
      is_nested = true;
      host.insert(any_vector(generator), skewed_key(generator, 12));
      is_nested = false;
    };
    round % 3 == 0 ? static_cast<void>(host.remove_rows()) : host.vacuum();
    host.at_yield = nullptr;
    check_whole(host, 12);
  }
}

TEST_CASE("damage to keys is reported, and never crashes or hangs", "[keys][damage]") {
  Generator generator(8);
  MemoryHost sound = keyed(CORE_METRIC_L2);
  for (int i = 0; i < 150; ++i)
    sound.add_to_table(any_vector(generator), i % 2 == 0 ? 0 : skewed_key(generator, 9));
  sound.build();
  delete_if(sound, [](CoreRow row) { return row % 10 == 0; });
  sound.remove_rows();
  const auto meta = load_unaligned<Metapage>(&sound.pages[kMetaBlock][kPageBodyOffset]);

  SECTION("a lost entry") {
    store_unaligned(kNoId, &sound.pages[meta.directory_root][RowPage::key_offset(0) + 8]);
    CHECK_THROWS_WITH(sound.verify(), ContainsSubstring("unreachable"));
  }
  SECTION("a node with another key") {
    const Geometry geometry(meta.shape, Index::first_record_block(meta.shape));
    const auto record = [&](Id id) {
      return MutableRecord(&sound.pages[geometry.block_of(id)][geometry.offset_of(id)], meta.shape);
    };
    Id id = 20;
    while (!record(id).is_live_node()) ++id;
    record(id).set_key(12345);
    CHECK_THROWS_WITH(sound.verify(), ContainsSubstring("not a node of its graph"));
    CHECK_THROWS_WITH(sound.search(usual_query(), SIZE_MAX, naming({0})),
                      ContainsSubstring("another kind or key"));
  }
  SECTION("random bytes") {
    int reports = 0;
    for (int trial = 0; trial < 150; ++trial) {
      MemoryHost host = sound.after_crash();
      host.pages[meta.directory_root][kPageBodyOffset + generator() % 250] = generator();
      for (int i = 0; i < 10; ++i) {
        host.pages[generator() % host.pages.size()][generator() % CORE_PAGE_BYTES] = generator();
      }
      reports += exercise(host);
    }
    CHECK(reports > 100);
  }
}

}  // namespace pgdisk::test
