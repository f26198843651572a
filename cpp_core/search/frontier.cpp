#include "search/frontier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace pgdisk {
namespace {

constexpr size_t kLeastBeliefs = 1024;
constexpr size_t kMostSpareBeliefs = 65536;
constexpr size_t kBeliefsPerClaim = 16;
constexpr size_t kGrowth = 4;
constexpr size_t kGroup = 32;
// Parents that lie close together err alike, so any number of estimates count as four at most.
constexpr float kLeastWeight = 0.25F;

// Without a branch, which compilers make of a conditional expression.
template <class T>
T* choose(bool condition, T* chosen, T* otherwise) {
  const auto mask = -static_cast<uintptr_t>(condition);
  return std::bit_cast<T*>((std::bit_cast<uintptr_t>(chosen) & mask) |
                           (std::bit_cast<uintptr_t>(otherwise) & ~mask));
}

}  // namespace

Frontier::Frontier() : beliefs_(std::move(spare_beliefs())) {}

Frontier::~Frontier() {
  if (beliefs_.capacity() <= kMostSpareBeliefs) spare_beliefs() = std::move(beliefs_);
}

// Freed memory would go back to the kernel, and each hard search would fault it in again.
std::vector<Frontier::Belief>& Frontier::spare_beliefs() {
  static std::vector<Belief> spare;
  return spare;
}

void Frontier::reset(size_t memory_bytes) {
  // The claims take half, and the beliefs and the queue half as much each.
  memory_bytes_ = memory_bytes / 2;
  claimed_.clear();
  queue_.reset(memory_bytes_ / 2);
  beliefs_.assign(kLeastBeliefs, Belief());
  shift_ = std::countl_zero(uint32_t{kLeastBeliefs - 1});
}

// A position is the top bits of a hash, so each cell splits into kGrowth adjacent ones.
void Frontier::grow_beliefs() {
  const size_t old_size = beliefs_.size();
  beliefs_.resize(kGrowth * old_size);
  shift_ -= std::countr_zero(kGrowth);
  for (size_t i = old_size; i-- > 0;) {
    const Belief belief = std::exchange(beliefs_[i], {});
    beliefs_[kGrowth * i + position_of(belief.id) % kGrowth] = belief;
  }
}

Frontier::Belief& Frontier::belief_in(Id id) {
  Belief& belief = cell_of(id);
  if (belief.id != id) belief = {.id = id};
  return belief;
}

void Frontier::add(Ranked candidate) {
  Belief& belief = belief_in(candidate.tag());
  belief.mean = candidate.value();
  belief.error = 0;
  belief.queued = std::min(belief.queued, belief.mean);
  queue_.push(candidate);
}

// Whether a node is known already, or has gained, is a coin toss, so nothing branches on either.
// Reading, computing and writing are separate loops, since no load may wait for the arithmetic.
void Frontier::add_estimates(const EdgeEstimates& edges) {
  static constexpr Belief kUnknown;
  Belief forgotten;
  const float margin = margin_;
  for (size_t first = 0; first < edges.targets.size(); first += kGroup) {
    const size_t count = std::min(kGroup, edges.targets.size() - first);
    const Id* const ids = &edges.targets[first];
    const float* const scores = &edges.scores[first];
    const float* const new_errors = &edges.errors[first];

    std::array<Belief*, kGroup> cells;
    std::array<float, kGroup> means;
    std::array<float, kGroup> errors;
    std::array<float, kGroup> queued;
    for (size_t i = 0; i < count; ++i) {
      Belief* const cell = &cell_of(ids[i]);
      const bool is_known = cell->id == ids[i];
      const Belief* const old = choose<const Belief>(is_known, cell, &kUnknown);
      cells[i] = choose(is_known | (scores[i] < cell->queued), cell, &forgotten);
      means[i] = old->mean;
      errors[i] = old->error;
      queued[i] = old->queued;
    }

    std::array<float, kGroup> ranks;
    for (size_t i = 0; i < count; ++i) {
      // By the ratio of the errors, whose squares might overflow.
      const float new_error = new_errors[i] + std::numeric_limits<float>::min();
      const float ratio = new_error / errors[i];
      const float weight = 1 / (1 + ratio * ratio);
      means[i] += weight * (scores[i] - means[i]);
      errors[i] = new_error * std::sqrt(std::max(weight, kLeastWeight));
      ranks[i] = means[i] - margin * errors[i];
    }

    std::array<Ranked, kGroup> improved;
    size_t gains = 0;
    for (size_t i = 0; i < count; ++i) {
      const Belief belief{ids[i], means[i], errors[i], std::min(queued[i], ranks[i])};
      const Ranked candidate(ranks[i], ids[i]);
      const size_t gain = ranks[i] < queued[i] ? 1 : 0;
      *cells[i] = belief;
      improved[gains] = candidate;
      gains += gain;
    }
    queue_.push({improved.data(), gains});
  }
}

std::optional<Id> Frontier::claim_best(float bound) {
  while (const std::optional<Ranked> best = queue_.pop(Ranked(bound, 0))) {
    const Id id = best->tag();
    Belief& belief = cell_of(id);
    const float rank = belief.mean - margin_ * belief.error;
    if (belief.id == id && rank > best->value()) {
      if (belief.queued == best->value()) queue_.push(Ranked(belief.queued = rank, id));
    } else if (claim(id)) {
      return id;
    }
  }
  return {};
}

bool Frontier::claim(Id id) {
  belief_in(id).queued = -kInfinity;
  if (!claimed_.insert(id)) return false;
  if (claimed_.size() * kBeliefsPerClaim > beliefs_.size() &&
      kGrowth * beliefs_.size() * sizeof(Belief) <= memory_bytes_ / 2) {
    grow_beliefs();
  }
  return true;
}

}  // namespace pgdisk
