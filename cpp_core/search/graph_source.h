// Rows from a search of the graph, for as long as the EffortPolicy finds that worth while.
#pragma once

#include "layout/index.h"
#include "search/beam_search.h"
#include "search/collector.h"
#include "search/effort_policy.h"
#include "search/row_source.h"

namespace pgdisk {

class GraphSource final : public RowSource {
 public:
  GraphSource(Index& index, Scorer& scorer, Collector& collector)
      : index_(index), collector_(collector), search_(index.store(), scorer) {}

  // The Scorer must be aimed at the query. False if the source gives up at once.
  bool start(const CoreQuery& query, size_t memory_bytes);
  bool gather(Batch batch) override;

  // The rows of the records that it has claimed are collected. Those of no others are.
  const Frontier& frontier() { return search_.frontier(); }
  const EffortPolicy& effort() const { return effort_; }

  // Of all queries.
  uint64_t hops() const { return search_.hops(); }
  uint64_t misses() const { return search_.misses(); }

 private:
  bool collect_extreme_rows();
  bool search_to_bound();
  bool has_waited_for_a_pass();

  Index& index_;
  Collector& collector_;
  BeamSearch search_;
  EffortPolicy effort_;
  uint64_t misses_at_start_ = 0;
  double cold_pass_time_ = 0;  // 0 until it is needed
};

}  // namespace pgdisk
