// The stop rule and its calibration. Format 1 has no cheap pass, and no calibration, to hide a
// fault.
#include <algorithm>
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "layout/metapage.h"
#include "samples.h"
#include "search/miss_model.h"

namespace pgdisk::test {
namespace {

constexpr int kDims = 16;

std::vector<Vector> draw(Generator& generator, size_t count) {
  std::vector<Vector> points(count);
  for (Vector& point : points) point = gaussian(generator, kDims);
  return points;
}

CoreOptions in_format(int version) {
  CoreOptions options = options_for(CORE_METRIC_L2, kDims);
  options.format_version = version;
  return options;
}

Search at(double target, const std::function<void(CoreQuery&)>& adjust = [](CoreQuery&) {}) {
  return {.adjust = [=](CoreQuery& query) {
    query.target_recall = target;
    adjust(query);
  }};
}

Calibration calibration_of(const MemoryHost& host) {
  return Metapage::checked(host.pages.at(kMetaBlock).data()).calibration;
}

}  // namespace

TEST_CASE("deviations are those of the normal distribution", "[target]") {
  const float share = GENERATE(0.5F, 0.1F, 0.03F, 0.001F);
  CHECK(std::erfc(deviations_for(share) / std::sqrt(2.0)) / 2 ==
        Catch::Approx(share).epsilon(0.05));
}

TEST_CASE("a graph search misses no more than its target allows", "[target][slow]") {
  Generator generator(1);
  MemoryHost host = built(in_format(1), draw(generator, 6000));
  const std::vector<Vector> queries = draw(generator, 100);
  for (const size_t k : {1, 10, 100}) {
    for (const double target : {0.9, 0.99}) {
      CAPTURE(k, target);
      CHECK(1 - recall(host, queries, k, at(target)) <= 1.25 * (1 - target));
    }
  }
}

TEST_CASE("the target holds for a filter that keeps only the last rows", "[target][slow]") {
  constexpr size_t kSkipped = 100;
  constexpr size_t kWanted = 10;
  Generator generator(2);
  MemoryHost host = built(in_format(1), draw(generator, 8000));
  const std::vector<Vector> queries = draw(generator, 100);
  double missed = 0;
  for (const Vector& query : queries) {
    const std::vector<SortKey> exact = exact_keys(host, query);
    const auto is_far = [&](CoreRow row) {
      return keys_of(host, {row}, query)[0] >= exact[kSkipped];
    };
    for (const SortKey& key : keys_of(host, host.search(query, kWanted, {}, is_far), query)) {
      missed += key > exact[kSkipped + kWanted - 1] ? 1 : 0;
    }
  }
  CHECK(missed <= 1.25 * core_allowed_misses(0) * kWanted * static_cast<double>(queries.size()));
}

TEST_CASE("row codes are trusted as far as the target allows", "[target]") {
  Generator generator(3);
  MemoryHost host = built(in_format(2), draw(generator, 1000));
  const std::vector<Vector> queries = draw(generator, 20);
  uint64_t fewer_pages = 0;
  for (const double target : {0.5, 0.97, 0.9999}) {
    CHECK(recall(host, queries, 10, at(target, ask_for_every_block)) >= target);
    CHECK(std::exchange(fewer_pages, host.last_scan.pages_read) < host.last_scan.pages_read);
  }
}

TEST_CASE("the few rows among many tombstones are found", "[target]") {
  Generator generator(4);
  MemoryHost host = built(in_format(GENERATE(1, 2)), draw(generator, 900));
  for (const CoreRow row : host.live_rows()) {
    if (row % 20 != 0) host.delete_from_table(row);
  }
  host.remove_rows();
  CHECK(recall(host, draw(generator, 30), 10) >= 0.97);
}

TEST_CASE("a calibration corrects only the searches that it has tried", "[target]") {
  Calibration calibration{};
  calibration.misses.at(Calibration::length_of(100)) = {.observed = 300, .predicted = 100};
  calibration.misses.at(Calibration::length_of(20)) = {.observed = 0, .predicted = 1000};
  CHECK(calibration.factor(100) > 3);
  CHECK(calibration.factor(1000) == 1);
  const float by_rows = calibration.factor(20);
  CHECK(calibration.factor(20, /*are_queries_unlike_rows=*/true) > 1);
  calibration.is_by_sample = 1;
  CHECK(calibration.factor(20) < by_rows);
  CHECK(calibration.factor(20, /*are_queries_unlike_rows=*/true) == calibration.factor(20));
  CHECK(by_rows < 1);
  calibration.misses[0].observed = NAN;
  CHECK_FALSE(calibration.is_sound());
}

TEST_CASE("builds, inserts and VACUUM calibrate format 2 alone", "[target][slow]") {
  const int version = GENERATE(1, 2);
  Generator generator(5);
  MemoryHost host = built(in_format(version), draw(generator, 6000));
  const auto changes_calibration = [&](const std::function<void()>& action) {
    const Page before = host.pages.at(kMetaBlock);
    action();
    constexpr size_t kOffset = kPageBodyOffset + offsetof(Metapage, calibration);
    return !std::equal(&before[kOffset], &before[kOffset + sizeof(Calibration)],
                       &host.pages.at(kMetaBlock)[kOffset]);
  };
  CHECK(changes_calibration([&] { host.calibrate(); }) == (version == 2));
  CHECK((calibration_of(host).trials > 1) == (version == 2));
  const auto insert = [&] {
    for (const Vector& point : draw(generator, 600)) host.insert(point);
  };
  CHECK(changes_calibration(insert) == (version == 2));
  const auto delete_and_vacuum = [&] {
    for (CoreRow row = 1; row < 500; ++row) host.delete_from_table(row);
    host.vacuum();
  };
  CHECK(changes_calibration(delete_and_vacuum) == (version == 2));
  CHECK(host.verify() == host.live_rows());
  CHECK(recall(host, draw(generator, 50), 10) >= 0.97);
}

TEST_CASE("an index with keys is calibrated by its large ones", "[target][slow]") {
  const CoreKey keys = GENERATE(2, 100);
  Generator generator(6);
  CoreOptions options = in_format(2);
  options.has_keys = true;
  MemoryHost host(options);
  for (const Vector& point : draw(generator, 6000)) host.add_to_table(point, generator() % keys);
  host.build();
  host.calibrate();
  CHECK((calibration_of(host).trials > 0) == (keys == 2));
}

}  // namespace pgdisk::test
