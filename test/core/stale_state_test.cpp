// What the core remembers of an index may no longer be true of its pages.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "layout/index.h"
#include "samples.h"

namespace pgdisk::test {

TEST_CASE("verification reads the codec's pages, though the codec is cached", "[damage]") {
  Generator generator(1);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 32), clusters(generator, 200, 32, 2));
  REQUIRE(host.verify() == host.live_rows());
  host.pages[kMetaBlock + 1][kPageBodyOffset] ^= 1;
  CHECK_THROWS_WITH(host.verify(), Catch::Matchers::ContainsSubstring("codec"));
}

// Extending the file is not logged, so a standby lacks the pages that were still empty.
TEST_CASE("after a failover, the file may be shorter than the metapage says", "[update]") {
  Generator generator(2);
  CoreOptions options = options_for(CORE_METRIC_L2, 32);
  options.update_combining = GENERATE(false, true);
  const std::vector<Vector> points = clusters(generator, 400, 32, 2);
  MemoryHost host = built(options, {points.begin(), points.begin() + 200});
  store_unaligned(static_cast<uint32_t>(host.pages.size() + 20),
                  &host.pages[kMetaBlock][kPageBodyOffset + offsetof(Metapage, known_blocks)]);

  for (size_t i = 200; i < points.size(); ++i) host.insert(points[i]);
  CHECK(host.verify() == host.live_rows());
  CHECK(recall(host, queries_near(generator, points, 20), 10) >= 0.95);
}

}  // namespace pgdisk::test
