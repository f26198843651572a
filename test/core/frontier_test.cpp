#include "search/frontier.h"

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <set>

#include "samples.h"

namespace pgdisk::test {
namespace {

constexpr size_t kAmpleMemory = size_t{1} << 24;

void add_estimate(Frontier& frontier, Id id, float score, float error) {
  frontier.add_estimates({{&id, 1}, {&score, 1}, {&error, 1}});
}

}  // namespace

TEST_CASE("the candidate queue agrees with a sorted set", "[frontier]") {
  Generator generator(GENERATE(range(0U, 10U)));
  std::uniform_int_distribution<int> value(-300, 300);
  CandidateQueue queue;
  queue.reset(kAmpleMemory);
  std::multiset<Ranked> model;
  for (int round = 0; round < 500; ++round) {
    std::vector<Ranked> batch(generator() % 40);
    for (Ranked& candidate : batch) {
      candidate = Ranked(static_cast<float>(value(generator)), generator() % 8);
    }
    model.insert(batch.begin(), batch.end());
    queue.push(batch);

    const Ranked limit(static_cast<float>(value(generator)), 0);
    for (size_t pops = generator() % 30; pops > 0; --pops) {
      std::optional<Ranked> expected;
      if (!model.empty() && *model.begin() < limit) expected = model.extract(model.begin()).value();
      REQUIRE(queue.pop(limit) == expected);
    }
  }
}

TEST_CASE("past its memory, the candidate queue keeps the best", "[frontier]") {
  constexpr Id kCount = 50'000;
  CandidateQueue queue;
  queue.reset(0);
  for (Id i = 0; i < kCount; ++i) {
    const Id id = i * 7919 % kCount;
    queue.push(Ranked(static_cast<float>(id), id));
  }
  std::vector<Id> left;
  while (const std::optional<Ranked> best = queue.pop(Ranked(kInfinity, 0))) {
    left.push_back(best->tag());
  }
  CHECK(left.size() < 3000);
  CHECK(std::ranges::is_sorted(left));
  CHECK(left.at(999) == 999);
}

TEST_CASE("estimates of a node are averaged by their precision", "[frontier]") {
  Frontier frontier;
  frontier.reset(kAmpleMemory);
  add_estimate(frontier, 7, 10, 1);
  for (Id id = 1000; id < 1070; ++id) frontier.claim(id);  // which makes the table grow
  add_estimate(frontier, 7, 20, 2);  // a quarter of the weight: the mean is 12
  CHECK_FALSE(frontier.claim_best(11.9F));
  CHECK(frontier.claim_best(12.1F) == 7);
}

TEST_CASE("the margin shrinks as estimates agree, but only to a half", "[frontier]") {
  Frontier frontier;
  frontier.reset(kAmpleMemory);
  frontier.set_margin(1);
  const int count = GENERATE(4, 50);
  for (int i = 0; i < count; ++i) add_estimate(frontier, 1, 10, 4);  // ranks at 10 - 4 / 2
  add_estimate(frontier, 2, 11, 4);                                  // ranks at 11 - 4
  CHECK(frontier.claim_best(7.9F) == 2);
  CHECK_FALSE(frontier.claim_best(7.9F));
  CHECK(frontier.claim_best(8.1F) == 1);
}

TEST_CASE("no node is claimed twice, even when its estimates are forgotten", "[frontier]") {
  Generator generator(1);
  Frontier frontier;
  frontier.reset(GENERATE(size_t{0}, kAmpleMemory));
  std::set<Id> claimed;
  for (int round = 0; round < 3000; ++round) {
    std::array<Id, 40> ids;
    std::ranges::generate(ids, [&] { return generator() % 5000; });
    const Vector errors(ids.size(), 1);
    frontier.add_estimates({ids, gaussian(generator, ids.size()), errors});
    REQUIRE(claimed.insert(frontier.claim_best(kInfinity).value_or(kNoId)).second);
  }
  CHECK_FALSE(claimed.contains(kNoId));
}

}  // namespace pgdisk::test
