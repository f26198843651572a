// An ordered scan: rows by distance from a query, for as long as the caller asks.
//
// A RowSource finds rows, the Collector keeps them, and the Ordering settles them in batches. The
// scan chooses the source: the graph at first, a pass once that gives up, and the rows of the
// caller's filter as soon as those are cheaper than either.
#pragma once

#include <vector>

#include "graph/scorer.h"
#include "layout/index.h"
#include "search/code_source.h"
#include "search/collector.h"
#include "search/graph_source.h"
#include "search/host_sorter.h"
#include "search/ordering.h"
#include "search/pass_source.h"
#include "search/pending_rows.h"
#include "search/scope.h"
#include "search/source_choice.h"
#include "search/tied_rows.h"
#include "search/wanted_rows.h"

namespace pgdisk {

class Scan {
 public:
  Scan(const CorePages& pages, const CoreScanHost& host);

  void start(const CoreQuery& query);
  // 0 at the end.
  CoreRow next(bool previous_used);
  void expect(double further_rows) { choice_.expect(further_rows); }
  CoreScanCounts counts() const;

 private:
  // A scan only moves down this list.
  enum class Stage : uint8_t {
    kGathering,
    kSortedRows,  // the sorter holds the remaining rows, by exact score
    kTiedRows,
    kDone,
  };

  bool fill_batch();
  void start_gathering();
  void settle_batch();
  void gather(Batch batch);
  void change_source();
  void start_last_source(bool is_scored);
  bool weigh_filter(bool has_left_graph);
  void take_last_source();
  void take_filter();
  bool has_codes() const { return index_.meta().has_row_table(); }
  uint64_t misses() const { return graph_.misses() + codes_.counts().misses; }
  void sort_remaining_rows();
  void start_tied_rows(Placement query);

  Index index_;
  Scope scope_;
  Scorer scorer_;
  PendingRows pending_;
  HostSorter sorter_;
  Collector collector_;
  Ordering ordering_;
  GraphSource graph_;
  PassSource pass_;
  FilterReader filter_;
  CodeSource codes_;
  SourceChoice choice_;
  TiedRows tied_;

  RowSource* source_ = nullptr;
  CompleteSource* last_source_ = &pass_;  // takes over when source_ gives up

  CoreQuery query_{};
  WantedRows wanted_;
  simd::Aligned<float> point_;
  bool is_fresh_ = true;
  Stage stage_ = Stage::kDone;
  CoreScanCounts at_start_{};  // of this query
  CoreScanCounts counts_{};    // those that no other member keeps

  std::vector<PendingRow> batch_;
  size_t batch_position_ = 0;
  Key last_returned_ = INT64_MIN;
  Key last_used_ = INT64_MIN;
};

}  // namespace pgdisk
