// The nodes that a search has heard of and not yet read, most promising first.
//
// Each parent that finds a node gives an estimate of its score. These are averaged by their
// precision, and the node is ranked by the mean less a margin for the doubt that remains.
#pragma once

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

  // Claims the best candidate, if it ranks below `bound`.
  std::optional<Id> claim_best(float bound);

  // A claimed record is never a candidate again. False if it was claimed already.
  bool claim(Id id);
  bool is_claimed(Id id) const { return claimed_.contains(id); }
  bool is_out_of_memory() const { return claimed_.size() * IdTable::kBytesPerId > memory_bytes_; }

 private:
  struct Belief {
    Id id = kNoId;
    float mean = 0;
    float error = kInfinity;
    float queued = kInfinity;  // its best rank in the queue; -infinity once claimed
  };

  static std::vector<Belief>& spare_beliefs();
  size_t position_of(Id id) const { return id * 0x9e3779b1U >> shift_; }
  Belief& cell_of(Id id) { return beliefs_[position_of(id)]; }
  Belief& belief_in(Id id);
  void grow_beliefs();

  float margin_ = 0;
  size_t memory_bytes_ = 0;
  IdTable claimed_;

  // Direct-mapped. A collision forgets some estimates, which costs a needless read at worst.
  std::vector<Belief> beliefs_;
  int shift_ = 0;

  // May hold a node several times, and under ranks that are out of date.
  CandidateQueue queue_;
};

}  // namespace pgdisk
