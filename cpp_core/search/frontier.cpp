#include "search/frontier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace pgdisk {
namespace {

constexpr size_t kLeastCells = 1024;
constexpr size_t kMostSpareCells = 65536;
constexpr size_t kCellsPerClaim = 16;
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

Frontier::Frontier() : table_(std::move(spare_cells())) {}

Frontier::~Frontier() {
  if (table_.capacity() <= kMostSpareCells) spare_cells() = std::move(table_);
}

// Freed memory would go back to the kernel, and each hard search would fault it in again.
std::vector<Frontier::NodeEstimate>& Frontier::spare_cells() {
  static std::vector<NodeEstimate> spare;
  return spare;
}

void Frontier::reset(size_t memory_bytes) {
  memory_bytes_ = std::max(memory_bytes / 8 * 7, 2 * kLeastCells * sizeof(NodeEstimate));
  claimed_.clear();
  queue_.reset(memory_bytes / 8);
  table_.assign(kLeastCells, NodeEstimate());
  shift_ = std::countl_zero(uint32_t{kLeastCells - 1});
}

// A hard search takes twice the hops if it forgets many estimates, so the table gets all the
// memory that the claims do not need yet.
void Frontier::fit_table() {
  const size_t size = table_.size();
  if (!has_room_for(size)) {
    if (size > kLeastCells && size > claimed_.size()) halve_table();
  } else if (claimed_.size() * kCellsPerClaim > size && has_room_for(2 * size)) {
    grow_table(has_room_for(4 * size) ? 4 : 2);
  }
}

// A position is the top bits of a hash, so each cell splits into adjacent ones.
void Frontier::grow_table(size_t factor) {
  const size_t old_size = table_.size();
  table_.resize(factor * old_size);
  shift_ -= std::countr_zero(factor);
  for (size_t i = old_size; i-- > 0;) {
    const NodeEstimate node = std::exchange(table_[i], {});
    table_[factor * i + (position_of(node.id) & (factor - 1))] = node;
  }
}

void Frontier::halve_table() {
  ++shift_;
  for (size_t i = 0; 2 * i < table_.size(); ++i) {
    table_[i] = std::ranges::min(table_[2 * i], table_[2 * i + 1], {}, &NodeEstimate::queued);
  }
  table_.resize(table_.size() / 2);
  table_.shrink_to_fit();
}

Frontier::NodeEstimate& Frontier::estimate_of(Id id) {
  NodeEstimate& node = cell_of(id);
  if (node.id != id) node = {.id = id};
  return node;
}

void Frontier::add(Ranked candidate) {
  NodeEstimate& node = estimate_of(candidate.tag());
  node.mean = candidate.value();
  node.evidence &= kSightingsMask;
  node.queued = std::min(node.queued, node.mean);
  queue_.push(candidate);
}

// Whether a node is known already, or has gained, is a coin toss, so nothing branches on either.
// Reading, computing and writing are separate loops, since no load may wait for the arithmetic.
void Frontier::add_estimates(const EdgeEstimates& edges) {
  static constexpr NodeEstimate kUnknown;
  NodeEstimate forgotten;
  const float margin = margin_;
  for (size_t first = 0; first < edges.targets.size(); first += kGroup) {
    const size_t count = std::min(kGroup, edges.targets.size() - first);
    const Id* const ids = &edges.targets[first];
    const float* const scores = &edges.scores[first];
    const float* const new_errors = &edges.errors[first];

    std::array<NodeEstimate*, kGroup> cells;
    std::array<float, kGroup> means;
    std::array<float, kGroup> queued;
    std::array<uint32_t, kGroup> evidence;
    for (size_t i = 0; i < count; ++i) {
      NodeEstimate* const cell = &cell_of(ids[i]);
      const bool is_known = cell->id == ids[i];
      const NodeEstimate* const old = choose<const NodeEstimate>(is_known, cell, &kUnknown);
      cells[i] = choose(is_known | (scores[i] < cell->queued), cell, &forgotten);
      means[i] = old->mean;
      queued[i] = old->queued;
      evidence[i] = old->evidence;
    }

    std::array<float, kGroup> ranks;
    for (size_t i = 0; i < count; ++i) {
      // By the ratio of the errors, whose squares might overflow.
      const float new_error = new_errors[i] + std::numeric_limits<float>::min();
      const float ratio = new_error / error_in(evidence[i]);
      const float weight = 1 / (1 + ratio * ratio);
      means[i] += weight * (scores[i] - means[i]);
      const float error = new_error * std::sqrt(std::max(weight, kLeastWeight));
      evidence[i] = ((std::bit_cast<uint32_t>(error) + kSightingsMask / 2) & ~kSightingsMask) |
                    ((evidence[i] + 1) & kSightingsMask);
      ranks[i] = means[i] - margin * error_in(evidence[i]);
    }

    std::array<Ranked, kGroup> improved;
    size_t gains = 0;
    for (size_t i = 0; i < count; ++i) {
      const NodeEstimate node{ids[i], means[i], std::min(queued[i], ranks[i]), evidence[i]};
      const Ranked candidate(ranks[i], ids[i]);
      const size_t gain = ranks[i] < queued[i] ? 1 : 0;
      *cells[i] = node;
      improved[gains] = candidate;
      gains += gain;
    }
    queue_.push({improved.data(), gains});
  }
}

std::optional<Id> Frontier::claim_best(float bound) {
  while (const std::optional<Ranked> best = queue_.pop(Ranked(bound, 0))) {
    const Id id = best->tag();
    NodeEstimate& node = cell_of(id);
    const float rank = node.mean - margin_ * error_in(node.evidence);
    if (node.id == id && rank > best->value()) {
      if (node.queued == best->value()) queue_.push(Ranked(node.queued = rank, id));
    } else if (claim(id)) {
      return id;
    }
  }
  return {};
}

bool Frontier::claim(Id id) {
  estimate_of(id).queued = -kInfinity;
  if (!claimed_.insert(id)) return false;
  fit_table();
  return true;
}

}  // namespace pgdisk
