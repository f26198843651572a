#include <malloc.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "samples.h"

namespace pgdisk::test {
namespace {

size_t allocated_bytes() {
  const auto totals = mallinfo2();
  return totals.uordblks + totals.hblkhd;
}

}  // namespace

TEST_CASE("all the parts of a scan together keep to its memory", "[search][slow]") {
  Generator generator(1);
  std::vector<Vector> points(30'000);
  for (Vector& point : points) point = gaussian(generator, 8);
  if (allocated_bytes() < points.size() * 8 * sizeof(float)) SKIP("malloc is not the C library's");
  points.insert(points.end(), 30'000, points[0]);
  points.resize(90'000);
  MemoryHost host = built(options_for(CORE_METRIC_L2, 8), points);

  for (const CoreOrder order : {CORE_ORDER_RELAXED, CORE_ORDER_SORTED}) {
    for (const size_t memory : {size_t{256} << 10, size_t{1} << 20}) {
      for (const size_t hint : {1500, 100'000}) {
        CAPTURE(order, memory, hint);
        const size_t before = allocated_bytes();
        size_t most = before;
        size_t yields = 0;
        host.at_yield = [&] {
          if (++yields % 16 == 0) most = std::max(most, allocated_bytes() - host.sorter_bytes);
        };
        host.search(points[1], 1, {.order = order, .memory_bytes = memory, .hint = hint},
                    [](CoreRow) { return false; });
        CHECK(most - before <= memory);
      }
    }
  }
}

}  // namespace pgdisk::test
