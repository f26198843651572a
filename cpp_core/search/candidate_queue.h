// A priority queue for a search, which takes out few of the candidates that it puts in.
//
// Only the best lie in a heap. The others wait unsorted, and cost nothing until those run out.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/numbers.h"

namespace pgdisk {

class CandidateQueue {
 public:
  void reset(size_t memory_bytes);

  void push(Ranked candidate) { push({&candidate, 1}); }
  // Overwrites `candidates`.
  void push(std::span<Ranked> candidates);

  // The best candidate, if it ranks below `limit`.
  std::optional<Ranked> pop(Ranked limit);

 private:
  size_t usual_heap_size() const;
  void push_to_heap(std::span<const Ranked> candidates);
  void refill(Ranked limit);
  void keep_to_memory();

  std::vector<Ranked> heap_;
  std::vector<Ranked> waiting_;  // the first waiting_count_, none of which is below split_
  size_t waiting_count_ = 0;
  Ranked split_{INT64_MAX};
  size_t most_candidates_ = 0;
};

}  // namespace pgdisk
