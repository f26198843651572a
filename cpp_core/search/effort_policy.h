// How much work one query's graph search gets: when it may stop, and when a pass is better.
//
// The search ends when no candidate ranks below the worst of a pool of the best rows found. The
// user may fix that pool. Otherwise it grows for as long as the query proves hard.
#pragma once

#include <cstddef>
#include <cstdint>

#include "layout/metapage.h"
#include "search/beam_search.h"
#include "search/collector.h"
#include "search/row_source.h"

namespace pgdisk {

class EffortPolicy {
 public:
  enum class Verdict : uint8_t {
    kEnough,
    kLookFurther,  // the pool has grown, or the search has more to follow
    kLeaveGraph,
  };

  EffortPolicy() = default;
  EffortPolicy(const CoreQuery& query, const Shape& shape, double pass_time);

  bool is_automatic() const { return fixed_pool_ == 0; }
  size_t pool_size(Batch batch) const;
  // See Frontier::set_margin.
  float margin(Batch batch) const;

  // To be asked when the search has reached the pool's bound.
  Verdict judge(Batch batch, const Collector& found, BeamSearch& search);

  bool is_graph_worth_trying() const;
  // The search leaves the graph after so many steps.
  uint64_t most_steps() const;
  bool can_afford_pass() const { return hops_for_pass() <= allowed_hops_; }

 private:
  uint64_t hops_for_pass() const;

  Metric metric_{};
  uint64_t hops_for_pass_ = 0;
  uint64_t expected_rows_ = 0;
  uint64_t allowed_hops_ = 0;
  size_t fixed_pool_ = 0;
  CoreOrder order_ = CORE_ORDER_RELAXED;

  float effort_ = 1;
};

}  // namespace pgdisk
