// The records or rows that a graph search has not visited, in order of rank, from passes over them.
//
// Few scans want more than the first of them, so a pass keeps only the best in memory. If those run
// out, further passes keep as many as memory allows, and a last one gives the rest to the sorter.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/numbers.h"
#include "search/host_sorter.h"

namespace pgdisk {

struct Candidate {
  Ranked rank;  // tagged with the record's id
  CoreRow row;  // or 0 for all of the record's

  auto operator<=>(const Candidate&) const = default;
};

class RemainingRecords {
 public:
  using Use = FunctionRef<void(std::span<const Candidate>)>;
  // Makes a pass. It may show a candidate more than once, and those that have been taken.
  using Pass = FunctionRef<void(Use)>;

  explicit RemainingRecords(HostSorter& sorter) : sorter_(sorter) {}

  void reset(size_t memory_bytes);
  void set_memory(size_t memory_bytes);
  // About so many rows will be wanted: keeping fewer candidates makes a pass quicker. And so many
  // passes take no longer than one sort.
  void expect(size_t rows, size_t passes_per_sort);
  // For passes that will show other candidates. What has been taken stays so.
  void forget_candidates();

  // The best candidate that has not been taken.
  std::optional<Candidate> peek(Pass pass);
  void take(Candidate peeked) { last_taken_ = peeked; }

  // A candidate's rank is the same in every pass, so it tells.
  bool is_taken(Candidate candidate) const { return candidate <= last_taken_; }

 private:
  // What the last pass left in kept_, unless the sorter has the candidates.
  enum class Source : uint8_t { kNone, kBest, kAll, kSorter };

  void keep_best(Pass pass, size_t most);
  void fill_sorter(Pass pass);

  HostSorter& sorter_;
  Source source_ = Source::kNone;
  size_t most_kept_ = 0;
  size_t first_kept_ = 0;
  size_t most_passes_ = 0;
  size_t passes_ = 0;            // those that kept as many as memory allows
  std::vector<Candidate> kept_;  // a min-heap
  Candidate last_taken_{};
};

}  // namespace pgdisk
