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
  while (!record(id).is_live_node()) ++id;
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
