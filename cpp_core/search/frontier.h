// The nodes that a search has heard of and not yet read, most promising first.
//
// Each parent that finds a node gives an estimate of its score. These are averaged by their
// precision, and the node is ranked by the mean less a margin for the doubt that remains.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/id_table.h"
#include "base/numbers.h"
#include "graph/scorer.h"
#include "search/candidate_queue.h"

namespace pgdisk {

class Frontier {
 public:
  Frontier();
  Frontier(const Frontier&) = delete;
  ~Frontier();

  void reset(size_t memory_bytes);
  // In standard errors.
  void set_margin(float margin) { margin_ = margin; }

  void add_estimates(const EdgeEstimates& edges);
  // For a rank that no estimate may change.
  void add(Ranked candidate);
  // For a rough rank, which the first estimate from an edge replaces.
  void suggest(Ranked candidate) { queue_.push(candidate); }

  // Claims the best candidate, if it ranks below `bound`.
  std::optional<Id> claim_best(float bound);

  // A claimed record is never a candidate again. False if it was claimed already.
  bool claim(Id id);
  bool is_claimed(Id id) const { return claimed_.contains(id); }

  // How many of the expanded nodes have an edge to this one. It may be too few for a far one.
  size_t sightings(Id id) const {
    const NodeEstimate& node = table_[position_of(id)];
    return node.id == id ? node.evidence & kSightingsMask : 0;
  }
  // The standard error of the node's estimate, or 0 if it has none or needs none.
  float error_of(Id id) const {
    return sightings(id) > 0 ? error_in(table_[position_of(id)].evidence) : 0;
  }
  // For an edge that has since been removed.
  void forget_sighting(Id id) { cell_of(id).evidence -= sightings(id) > 0 ? 1 : 0; }

  bool is_out_of_memory() const { return !has_room_for(table_.size()); }

 private:
  static constexpr uint32_t kSightingsMask = 0xffff;
  static float error_in(uint32_t evidence) {
    return std::bit_cast<float>(evidence & ~kSightingsMask);
  }

  struct NodeEstimate {
    Id id = kNoId;
    float mean = 0;
    float queued = kInfinity;  // its best rank in the queue; -infinity once claimed
    // The top half of the error's bits, over the number of sightings. As one word, it is updated
    // for many nodes at once.
    uint32_t evidence = std::bit_cast<uint32_t>(kInfinity);
  };

  static std::vector<NodeEstimate>& spare_cells();
  size_t position_of(Id id) const { return id * 0x9e3779b1U >> shift_; }
  NodeEstimate& cell_of(Id id) { return table_[position_of(id)]; }
  NodeEstimate& estimate_of(Id id);
  bool has_room_for(size_t cells) const {
    return claimed_.size() * IdTable::kBytesPerId + cells * sizeof(NodeEstimate) <= memory_bytes_;
  }
  void fit_table();
  void grow_table(size_t factor);
  void halve_table();

  float margin_ = 0;
  size_t memory_bytes_ = 0;  // for the claims and the table
  IdTable claimed_;

  // Direct-mapped. A collision forgets some estimates, which costs a needless read at worst.
  std::vector<NodeEstimate> table_;
  int shift_ = 0;

  // May hold a node several times, and under ranks that are out of date.
  CandidateQueue queue_;
};

}  // namespace pgdisk
