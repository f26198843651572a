// Takes in the rows that sources find, and tells them how near a row must be to matter.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/top_k.h"
#include "graph/scorer.h"
#include "search/pending_rows.h"

namespace pgdisk {

class Collector {
 public:
  Collector(PendingRows& pending, Scorer& scorer) : pending_(pending), scorer_(scorer) {}

  const Scorer& scorer() const { return scorer_; }

  void start(const CoreQuery& query, size_t memory_bytes);

  // From here on, bound() is the worst score of the `size` best rows that wait to be returned, or
  // higher if copies have been called for.
  void set_pool_size(size_t size);
  float bound() const { return std::max(pool_.bound(), least_bound_); }
  // The scores of those rows, in no order.
  std::span<const float> pool() const { return pool_.unordered(); }

  // No row may be added twice.
  void add(CoreRow row, Interval interval);
  void add_rows(Record record, Interval interval);

  // A source must then stop as soon as it can. The scan goes on with the host's sorter.
  bool is_full() const { return pending_.rows().size() > most_rows_; }
  // In order of arrival, until the first batch is sorted.
  std::span<const PendingRow> rows() const { return pending_.rows(); }
  // Since the query began, not counting those in lists of copies.
  uint64_t distinct_rows_found() const { return rows_found_ - copies_found_; }

  // How many deviations an interval spans each way.
  float deviations() const;
  // How many a row's code is taken to err by, at most.
  float code_deviations() const;
  // Where the scores of a record's rows lie. The second form scores the record itself.
  Interval interval_of(Record record, Score score) const;
  Interval interval_of(Record record);

  // The score at which the next list of a record's further rows is needed.
  float rank_of_next_list(Record record, Interval interval);
  // Raises the bound past the lists of all vectors that may score `highest` or less. True if there
  // is then more to gather.
  bool call_for_copies(Key highest);

 private:
  PendingRows& pending_;
  Scorer& scorer_;
  TopK<float> pool_;
  CoreOrder order_ = CORE_ORDER_EXACT;
  float target_deviations_ = 0;
  CoreRow held_out_ = 0;
  bool wants_only_numbers_ = false;
  size_t most_rows_ = 0;
  uint64_t rows_found_ = 0;
  uint64_t copies_found_ = 0;
  std::vector<Interval> waiting_copies_;
  float least_bound_ = -kInfinity;
};

}  // namespace pgdisk
