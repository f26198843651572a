// Rows from a search of the graph, for as long as the EffortPolicy finds that worth while.
#pragma once

#include <optional>
#include <vector>

#include "layout/index.h"
#include "search/beam_search.h"
#include "search/collector.h"
#include "search/effort_policy.h"
#include "search/row_source.h"
#include "search/scope.h"
#include "search/unlinked_rows.h"

namespace pgdisk {

class GraphSource final : public RowSource {
 public:
  GraphSource(Index& index, const Scope& scope, Scorer& scorer, Collector& collector)
      : index_(index),
        scope_(scope),
        scorer_(scorer),
        collector_(collector),
        search_(index.store(), scorer),
        unlinked_(index, scope) {}

  // The Scorer must be aimed at the query. False if the source gives up at once.
  bool start(const CoreQuery& query, const float* point, size_t memory_bytes);
  bool gather(Batch batch) override;

  // The rows of the records that it has claimed are collected. Those of no others are.
  const Frontier& frontier() { return search_.frontier(); }
  EffortPolicy& effort() { return effort_; }

  // Of all queries.
  uint64_t hops() const { return search_.hops() + (scout_ ? scout_->hops() : 0); }
  uint64_t misses() const { return search_.misses() + (scout_ ? scout_->misses() : 0); }
  uint64_t rows_ranked() const { return unlinked_.rows_ranked(); }

 private:
  bool collect_extreme_rows();
  void scout(BeamSearch::Settings settings);
  bool search_to_bound();
  bool queue_waiting_rows();
  bool has_waited_for_a_pass();
  bool expects_pass_to_be_quicker();
  bool may_choose_pass() const;
  double cold_pass_time();

  Index& index_;
  const Scope& scope_;
  Scorer& scorer_;
  Collector& collector_;
  BeamSearch search_;
  UnlinkedRows unlinked_;
  std::vector<Ranked> waiting_lists_;  // of copies, beyond the Collector's bound
  std::optional<BeamSearch> scout_;
  EffortPolicy effort_;
  uint64_t misses_at_start_ = 0;
  double cold_pass_time_ = 0;  // 0 until it is needed
};

}  // namespace pgdisk
