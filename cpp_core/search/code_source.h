// Rows ranked by their codes: all that the index holds, which is a pass, or only a filter's.
//
// Rows get a closer look, at their record's vector, in order of the lowest score that their code
// makes likely. It leaves out the records that the graph search has read, and takes in every other
// row, so a scan read to its end has seen every row, once.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "layout/index.h"
#include "search/collector.h"
#include "search/filter_reader.h"
#include "search/frontier.h"
#include "search/remaining_records.h"
#include "search/row_source.h"
#include "search/scope.h"

namespace pgdisk {

class CodeSource final : public CompleteSource {
 public:
  CodeSource(Index& index, const Scope& scope, Collector& collector, HostSorter& sorter,
             FilterReader& filter);

  // The index must have a row table. Without a point, only for_each_remaining_row may follow.
  void start(const float* point, size_t memory_bytes);
  // It leaves out the records that `searched` has claimed by the time of a pass.
  void leave_out(const Frontier& searched) { searched_ = &searched; }
  // Replaces the memory that start() gave.
  void set_memory(size_t memory_bytes);
  // From here on it gives only the filter's rows.
  void keep_to_filter();
  bool is_filtered() const { return is_filtered_; }

  bool gather(Batch batch) override;
  void for_each_remaining_row(FunctionRef<void(CoreRow)> use) override;

  // Of all queries.
  struct Counts {
    uint64_t passes;
    uint64_t filtered_searches;
    uint64_t leaves;
    uint64_t rows_ranked;
    uint64_t rows_looked_up;
    uint64_t records;  // read for a closer look
    uint64_t misses;
  };
  const Counts& counts() const { return counts_; }
  double time() const;

 private:
  void rank_remaining_rows(RemainingRecords::Use use);
  void rank_leaf(std::span<const RowEntry> entries, uint32_t block);
  float rank_without_code(const RowEntry& entry);
  bool fill_window();
  void look_closer(Candidate candidate, bool may_defer);
  bool collect_deferred_row();

  Index& index_;
  const Scope& scope_;
  Collector& collector_;
  FilterReader& filter_;
  CodeRanker ranker_;
  RemainingRecords remaining_;
  const float* point_ = nullptr;
  const Frontier* searched_ = nullptr;
  bool is_filtered_ = false;
  bool is_aimed_ = false;
  Counts counts_{};

  // Of the leaf in hand.
  std::vector<Candidate> ranked_;
  std::vector<RowEntry> uncoded_;
  std::vector<std::pair<const RowEntry*, int32_t>> products_;
  // Direct-mapped: the ranks of lists, whose rows lie all over the table.
  std::vector<Ranked> list_ranks_;

  // Rows taken from remaining_ whose records are on their way, the best last.
  std::vector<Candidate> window_;
  size_t window_size_ = 0;

  // A min-heap of the rows that a closer look put beyond the bound, now ranked by their records.
  // They are several times as many as the rows wanted, and would fill the Collector.
  std::vector<Candidate> deferred_;
  size_t most_deferred_ = 0;

  // The last list that was read, since its rows come one after another.
  RecordBuffer list_;
  Id list_id_ = kNoId;
  Interval list_interval_{};
};

}  // namespace pgdisk
