#include "damage.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "layout/index.h"
#include "samples.h"

namespace pgdisk::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("verification says what is wrong, and in which block", "[damage]") {
  MemoryHost host = index_to_damage(false);
  REQUIRE(exercise(host) == 0);
  const Shape shape = Shape::choose(host.options);
  const Geometry geometry(shape, Index::first_record_block(shape));
  const auto record = [&](Id id) {
    return MutableRecord(&host.pages[geometry.block_of(id)][geometry.offset_of(id)], shape);
  };
  Id id = 40;
  while (is_set_apart(host.pages[geometry.block_of(id)].data()) || !record(id).is_live_node()) ++id;
  const MutableRecord node = record(id);
  const std::string place = "in block " + std::to_string(geometry.block_of(id));
  const auto is_reported = [&](const std::string& fault) {
    CHECK_THROWS_WITH(host.verify(), ContainsSubstring(fault) && ContainsSubstring(place));
  };

  SECTION("count") {
    node.header().degree = 999;
    is_reported("too many edges");
  }
  SECTION("id") {
    node.header().id = 7;
    is_reported("wrong id");
  }
  SECTION("centre") {
    node.header().centre = 9;
    is_reported("unknown centre");
  }
  SECTION("edge") {
    node.set_edge(0, 1'000'000, 1, 1);
    is_reported("past the end");
  }
  SECTION("ring") {
    node.header().successor = node.target(node.target(0) == node.header().successor ? 1 : 0);
    CHECK_THROWS_WITH(host.verify(), ContainsSubstring("unreachable"));
  }
  SECTION("metapage") {
    host.pages[kMetaBlock][kPageBodyOffset + offsetof(Metapage, version)] = 3;
    CHECK_THROWS_WITH(host.verify(), "unknown format version 3 in block 0");
  }
}

TEST_CASE("verification covers the row table, the centres and the regions", "[damage]") {
  MemoryHost host = index_to_damage(GENERATE(false, true));
  Metapage meta = Metapage::checked(host.pages[kMetaBlock].data());
  const size_t code_bytes = RowCodeShape{meta.shape.dims, meta.row_code_bits}.bytes();
  const RowPage root(host.pages[meta.row_root].data(), code_bytes);
  REQUIRE(root.header().level == 1);
  REQUIRE(meta.later_centres > 0);
  const uint32_t block = root.key(0).target;
  uint8_t* const page = host.pages[block].data();
  const RowPage leaf(page, code_bytes);
  const RowKey key = leaf.key(1);
  const auto set_key = [&](RowKey changed) {
    store_unaligned(changed, page + RowPage::key_offset(1));
  };
  const auto is_reported = [&](const std::string& fault, uint32_t where) {
    CHECK_THROWS_WITH(host.verify(), ContainsSubstring(fault) &&
                                         ContainsSubstring("in block " + std::to_string(where)));
  };

  SECTION("a lost entry") {
    set_key({key.row(), key.tag(), kNoId});
    is_reported("row (0,2) of record", block);
  }
  SECTION("another record") {
    set_key({key.row(), key.tag(), key.target + 1});
    is_reported("wrong entry", block);
  }
  SECTION("order") {
    set_key({key.row() + 5, key.tag(), key.target});
    is_reported("out of order", block);
  }
  SECTION("a shared code") {
    set_key({key.row(), leaf.key(0).tag(), key.target});
    is_reported("share a code", block);
  }
  SECTION("levels") {
    page[leaf.code_offset(key.tag()) + sizeof(RowCodeHeader)] ^= 0x88;
    is_reported("wrong code", block);
  }
  SECTION("a code's centre") {
    page[leaf.code_offset(key.tag()) + offsetof(RowCodeHeader, centre)] = 200;
    is_reported("invalid entry", block);
  }
  SECTION("a false mark") {
    store_unaligned(RowKey(0, RowKey::kEmptyLeaf, block),
                    &host.pages[meta.row_root][RowPage::key_offset(0)]);
    is_reported("disagrees with its parent", block);
  }
  SECTION("a lost leaf") {
    host.pages[block] = {};
    is_reported("no page of the row table", block);
  }
  SECTION("a centre") {
    host.pages[meta.last_centre_block][kPageBodyOffset + 6] ^= 1;
    is_reported("wrong checksum", kMetaBlock);
  }
  SECTION("a region") {
    meta.vacant_regions = 1;
    meta.region_bits = 5;
    store_unaligned(meta, &host.pages[kMetaBlock][kPageBodyOffset]);
    host.pages[kMetaBlock][VacantRegions::kOffset] = 1;
    CHECK_THROWS_WITH(host.verify(), ContainsSubstring("marked as vacant"));
  }
}

TEST_CASE("random damage never crashes or hangs", "[damage]") {
  const MemoryHost sound = index_to_damage(GENERATE(false, true));
  Generator generator(1);
  int reports = 0;
  for (int trial = 0; trial < 150; ++trial) {
    MemoryHost host = sound.after_crash();
    for (int i = 0; i < 20; ++i) {
      host.pages[generator() % host.pages.size()][generator() % CORE_PAGE_BYTES] = generator();
    }
    reports += exercise(host);
  }
  CHECK(reports > 100);
}

}  // namespace pgdisk::test
