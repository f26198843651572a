// The ordering stage: settles the rows that sources find, in batches, as the query's order demands.
#pragma once

#include <vector>

#include "search/pending_rows.h"
#include "search/row_source.h"

namespace pgdisk {

class Ordering {
 public:
  explicit Ordering(PendingRows& pending) : pending_(pending) {}

  void start(const CoreQuery& query, size_t memory_bytes);

  Batch next_batch() const;
  // Once the batch is gathered. False if rows had to be rechecked: that may have moved the batch's
  // boundary, so it must be gathered again. `is_cold` says that the table's pages may be on disk.
  bool try_to_settle(Batch batch, bool is_cold, std::vector<PendingRow>& out);

 private:
  PendingRows& pending_;
  CoreQuery query_{};
  size_t largest_batch_ = 0;
  uint64_t settled_ = 0;
  bool has_prefetched_ = false;  // for this batch
};

}  // namespace pgdisk
