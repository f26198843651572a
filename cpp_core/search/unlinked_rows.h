// The rows of the backlog, which no edge leads to, as further candidates of a graph search.
#pragma once

#include <vector>

#include "search/beam_search.h"
#include "search/scope.h"

namespace pgdisk {

class UnlinkedRows {
 public:
  UnlinkedRows(Index& index, const Scope& scope) : index_(index), scope_(scope) {}

  // Ranks them by their codes. It must come before the search reads any node: a row that leaves the
  // backlog has its edges by then.
  void start(const float* point, float deviations, const DenoisedQuery* denoised);

  // Queues those that may score below `bound`. False if there are none. The search must first have
  // reached that bound without them, or they could fill its pool before it got near the query.
  bool queue_below(float bound, BeamSearch& search);

  // Of all queries.
  uint64_t rows_ranked() const { return rows_ranked_; }

 private:
  Index& index_;
  const Scope& scope_;
  CodeRanker ranker_;
  std::vector<int32_t> products_;
  std::vector<Ranked> waiting_;  // tagged with ids
  uint64_t rows_ranked_ = 0;
};

}  // namespace pgdisk
