// The ordering stage: settles the rows that sources find, in batches, as the query's order demands.
#pragma once

#include <vector>

#include "search/collector.h"
#include "search/pending_rows.h"
#include "search/row_source.h"
#include "search/wanted_rows.h"

namespace pgdisk {

class Ordering {
 public:
  enum class Outcome : uint8_t {
    kGatherAgain,  // the batch has grown, or rechecks may have moved its end
    kSettled,
    kReachedCutoff,  // settled, and no number that is left is wanted
  };

  Ordering(PendingRows& pending, Collector& collector) : pending_(pending), collector_(collector) {}

  void start(const CoreQuery& query, const WantedRows& wanted, size_t memory_bytes);

  // For a scan that from now on finds only rows that pass the caller's filter.
  void expect_at_most(uint64_t further_rows);

  void begin_batch();
  Batch rows_to_gather() const;
  // Once those are gathered. `is_cold` says that the table's pages may be on disk.
  Outcome try_to_settle(bool is_cold, std::vector<PendingRow>& out);

 private:
  uint64_t depth() const;
  size_t planned_count() const;
  size_t count_to_try(size_t within_cutoff) const;
  size_t count_within_cutoff() const;
  bool has_careful_boundaries() const;
  bool recheck(size_t count);
  void extend_over_tie();
  Outcome settle_to_cutoff(bool is_cold, std::vector<PendingRow>& out);
  void sort(size_t count, bool is_cold);

  PendingRows& pending_;
  Collector& collector_;
  CoreQuery query_{};
  WantedRows wanted_;
  size_t largest_batch_ = 0;
  uint64_t settled_ = 0;
  uint64_t settled_before_filter_ = 0;

  // Of the batch in hand.
  size_t count_ = 0;
  bool has_prefetched_ = false;
};

}  // namespace pgdisk
