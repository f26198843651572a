#include "damage.h"

#include <functional>

#include "samples.h"

namespace pgdisk::test {
namespace {

constexpr int kDims = 8;

}  // namespace

MemoryHost index_to_damage(bool update_combining) {
  Generator generator(1);
  std::vector<Vector> points = clusters(generator, 60, kDims, 2);
  // A second centre, for these, and a second level of the row table, for the NULLs.
  for (size_t i = 6; i < 14; ++i) points[i][0] += 1000;
  points.insert(points.end(), 120, points[0]);
  points.insert(points.end(), 500, Vector());
  points.emplace_back(kDims, 1e20F);
  CoreOptions options = options_for(CORE_METRIC_L2, kDims);
  options.update_combining = update_combining;
  MemoryHost host = grown(options, points);
  for (CoreRow row = 10; row < 20; ++row) host.delete_from_table(row);
  host.remove_rows();
  return host;
}

int exercise(MemoryHost& host) {
  constexpr int kMostYields = 1'000'000;
  int yields = 0;
  host.at_yield = [&] {
    if (++yields > kMostYields) throw ServerError{};
  };
  const Vector query(kDims, 0.25F);
  const auto name_keys = [](CoreQuery& request) {
    static constexpr CoreKey kKeys[] = {0, CORE_KEY_LIMIT - 1};
    request.names_keys = true;
    request.keys = kKeys;
    request.key_count = std::size(kKeys);
  };
  const std::function<void()> operations[] = {
      [&] { host.verify(); },
      [&] { host.stats(); },
      [&] { host.prewarm(3); },
      [&] { host.search(query, SIZE_MAX, {.hint = 5}); },
      [&] { host.search(query, 20, {.order = CORE_ORDER_STRICT}); },
      [&] { host.search(query, 20, {.order = CORE_ORDER_EXACT}); },
      [&] { host.search(query, 20, {.adjust = ask_for_every_block}); },
      [&] { host.search(query, SIZE_MAX, {.hint = 5, .adjust = name_keys}); },
      [&] { host.insert(query); },
      [&] { host.insert(host.vector_of(1)); },
      [&] { host.insert({}); },
      [&] { host.vacuum(); },
  };
  int reports = 0;
  for (const auto& operation : operations) {
    try {
      operation();
    } catch (const CoreFailure& failure) {
      // The host refuses to read past the end of the file.
      const bool is_clean = failure.kind == CORE_ERROR_DAMAGED || failure.kind == CORE_ERROR_HOST;
      if (!is_clean || yields > kMostYields) throw;
      ++reports;
    }
  }
  host.at_yield = nullptr;
  return reports;
}

}  // namespace pgdisk::test
