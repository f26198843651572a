// How much work one query's graph search gets: how far it must look, and when a pass is better.
//
// The search ends when no candidate ranks below a bound. If the user has fixed a pool, that is the
// worst of so many best rows. Otherwise it is where the MissModel, corrected by the index's
// Calibration, expects no more rows to be missed than the target recall allows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "layout/metapage.h"
#include "search/beam_search.h"
#include "search/collector.h"
#include "search/miss_model.h"
#include "search/row_source.h"
#include "types/core_costs.h"

namespace pgdisk {

class EffortPolicy {
 public:
  enum class Verdict : uint8_t {
    kEnough,
    kLookFurther,  // the bound has risen, or the search has more to follow
    kLeaveGraph,
  };

  void start(const CoreQuery& query, const Metapage& meta, double pass_time);
  // Tells of a row that the scan has returned, and whether the caller had a use for it.
  void note_row(float score, bool was_used);

  bool is_automatic() const { return query_.pool == 0; }
  // See core_effort.
  double target_effort() const { return core_effort(query_.target_recall); }
  // Returns the size for the Collector's pool.
  size_t begin_batch(Batch batch);
  // How far the search must look, as things stand. The Collector's pool must be full.
  float bound(const Collector& found, const BeamSearch& search) const;

  // To be asked when the search has reached that bound.
  Verdict judge(const Collector& found, BeamSearch& search);

  bool is_graph_worth_trying() const;
  // Whether the search should leave the graph, having taken so many steps.
  bool has_spent_a_pass(uint64_t steps) const;
  bool can_afford_pass() const;

 private:
  size_t depth() const { return std::max<size_t>(batch_.settled + batch_.count, kUsualRowCount); }
  MissModel model_of(const Collector& found, const BeamSearch& search) const;
  float allowed_share(const BeamSearch& search) const;

  CoreQuery query_{};
  Metric metric_{};
  Calibration calibration_{};
  bool are_queries_unlike_rows_ = false;
  double hops_for_pass_ = 0;
  double hops_per_look_ = 0;

  Batch batch_{};
  float least_bound_ = -kInfinity;

  uint64_t rows_returned_ = 0;
  uint64_t rows_used_ = 0;
  std::vector<float> used_scores_;  // of one row in every used_stride_
  uint64_t used_stride_ = 1;
};

}  // namespace pgdisk
