// An ordered scan: rows by distance from a query, for as long as the caller asks.
//
// Rows are settled in growing batches. Their records come from the graph at first, and from a
// sorted sequential pass once the graph is exhausted or that is cheaper. The pass takes in every
// record that the graph search did not, so a scan read to its end has seen every row, once.
#pragma once

#include <optional>
#include <vector>

#include "graph/scorer.h"
#include "layout/index.h"
#include "search/beam_search.h"
#include "search/host_sorter.h"
#include "search/pending_rows.h"
#include "search/remaining_records.h"
#include "search/remoteness.h"
#include "search/stop_rule.h"

namespace pgdisk {

class Scan {
 public:
  Scan(const CorePages& pages, const CoreScanHost& host);

  void start(const CoreQuery& query);
  // 0 at the end.
  CoreRow next(bool previous_used);
  CoreScanCounts counts() const;

 private:
  // A scan only moves down this list.
  enum class Stage : uint8_t {
    kGraph,
    kPass,        // the remaining records come by their lowest possible score
    kSortedRows,  // the sorter holds the remaining rows, by exact score
    kTiedRows,    // the query is equally far from every row that is not NULL
    kTiedNullRows,
    kDone,
  };

  bool fill_batch();
  void settle_batch();
  void gather(size_t count);
  bool gather_from_graph(size_t count);
  bool search_graph();
  bool leave_graph();
  void gather_from_pass();
  void take_extreme_rows();
  void take_rows(Record record, Interval interval);
  void take_tied_rows();

  size_t next_batch_size() const;
  bool is_strict() const { return query_.order == CORE_ORDER_STRICT; }
  bool is_gathering() const { return stage_ == Stage::kGraph || stage_ == Stage::kPass; }
  float caution() const;
  uint64_t hops_for_pass() const;
  bool pending_is_full() const;
  Interval interval_of(Record record, Score score) const;
  Interval interval_of(Record record);

  void sort_remaining_rows();
  template <class Use>
  void for_each_remaining_record(Use use);

  Index index_;
  Scorer scorer_;
  BeamSearch search_;
  PendingRows pending_;
  HostSorter sorter_;
  RemainingRecords remaining_;
  Pool pool_;
  std::optional<Sweep> tied_sweep_;

  CoreQuery query_{};
  simd::Aligned<float> point_;
  bool has_point_ = false;
  bool is_fresh_ = true;
  Stage stage_ = Stage::kDone;
  StopRule stop_rule_;
  Remoteness remoteness_;
  uint64_t misses_at_start_ = 0;
  CoreScanCounts counts_{};  // those that no other member keeps

  std::vector<PendingRow> batch_;
  size_t batch_position_ = 0;
  uint64_t settled_ = 0;
  Key last_returned_ = INT64_MIN;
  Key last_used_ = INT64_MIN;
};

}  // namespace pgdisk
