// Random writes, and the check that an index has come through them whole.
#pragma once

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "samples.h"

namespace pgdisk::test {

// Mostly new vectors, with runs of copies, NULLs and rows that have no place in the graph.
inline Vector any_vector(Generator& generator, size_t dims) {
  switch (generator() % 8) {
    case 0:
      return {};
    case 1:
    case 2:
      return Vector(dims, static_cast<float>(generator() % 3));
    case 3:
      return gaussian(generator, dims, generator() % 8 == 0 ? 1e20F : 30);
    default:
      return gaussian(generator, dims);
  }
}

inline void delete_some(MemoryHost& host, Generator& generator, unsigned percent) {
  for (const CoreRow row : host.live_rows()) {
    if (generator() % 100 < percent) host.delete_from_table(row);
  }
}

// The index is sound, holds each live row once, and a scan returns just those.
inline void check_whole(MemoryHost& host) {
  const std::vector<CoreRow> stored = host.verify();
  const std::vector<CoreRow> live = host.live_rows();
  REQUIRE(std::ranges::adjacent_find(stored) == stored.end());
  REQUIRE(std::ranges::includes(stored, live));
  std::vector<CoreRow> found =
      host.search(Vector(host.options.dimensions, 0.5F), SIZE_MAX, {.hint = 5});
  std::ranges::sort(found);
  REQUIRE(found == live);
}

}  // namespace pgdisk::test
