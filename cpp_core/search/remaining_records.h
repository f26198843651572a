// The records that a graph search has not visited, in order of rank, from sequential passes.
//
// Few scans want more than the first of them, so the first pass keeps only the best in memory.
// If those run out, a second pass gives all the rest to the host's sorter.
#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "base/numbers.h"
#include "search/host_sorter.h"

namespace pgdisk {

class RemainingRecords {
 public:
  // Makes a pass, and shows the rank of each record that has not been taken.
  using Pass = FunctionRef<void(FunctionRef<void(Ranked)>)>;

  explicit RemainingRecords(HostSorter& sorter) : sorter_(sorter) {}

  void reset(size_t memory_bytes);

  // The best record that has not been taken.
  std::optional<Ranked> peek(Pass pass);
  void take(Ranked peeked);

  // A record's rank is the same in every pass, so it tells.
  bool is_taken(Ranked rank) const { return rank <= last_taken_; }

 private:
  enum class Source : uint8_t { kNone, kBest, kAll, kSorter };

  void keep_best(Pass pass);

  HostSorter& sorter_;
  Source source_ = Source::kNone;
  size_t most_kept_ = 0;
  std::vector<Ranked> kept_;  // a min-heap
  Ranked last_taken_{INT64_MIN};
};

}  // namespace pgdisk
