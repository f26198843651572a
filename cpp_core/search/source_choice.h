// Whether a scan should take a filter's rows first, in place of a graph search or a pass.
//
// Neither cost is known beforehand. The graph's depends on how many of the nearest rows pass, and
// the filter's on how many rows pass at all. So the scan asks again before each batch, and a filter
// that can be read in part is read further as the expected rest of the search
// grows. A wrong guess then wastes about as much as the better way takes.
#pragma once

#include <optional>

#include "layout/index.h"
#include "search/filter_reader.h"
#include "search/scope.h"

namespace pgdisk {

class SourceChoice {
 public:
  SourceChoice(Index& index, const Scope& scope, FilterReader& filter)
      : index_(index), scope_(scope), filter_(filter) {}

  void start(const CoreQuery& query);
  // See core_scan_expect.
  void expect(double further_rows);
  void count_returned_row() { ++returned_; }
  bool has_returned_rows() const { return returned_ > 0; }

  // What the scan has cost so far.
  struct Progress {
    double time;
    double missed_share;  // of the records that it has read
    bool has_left_graph;
    bool has_made_pass;
  };
  bool prefers_filter(Progress progress);

  // How many more rows the caller will keep.
  double rows_to_pass() const;

 private:
  double further_rows() const;
  double passing_share() const;
  double time_without_filter(double rows, Progress progress) const;
  double time_with_filter(double rows, Progress progress) const;
  bool is_filter_cheaper(Progress progress);

  Index& index_;
  const Scope& scope_;
  FilterReader& filter_;
  double effort_ = 1;  // the factor on the usual hops
  double limit_ = 0;
  double returned_ = 0;
  double expected_ = 0;  // rows in all
  bool is_observed_ = false;
  std::optional<double> missing_leaves_;  // their share
};

}  // namespace pgdisk
