// The best nodes for each of a batch of queries, within one graph.
#pragma once

#include <span>
#include <vector>

#include "build/workers.h"
#include "graph/scorer.h"
#include "layout/index.h"
#include "search/beam_search.h"

namespace pgdisk {

// So many nodes for each query, the best first, padded with kNoId.
inline constexpr size_t kResultsPerQuery = 24;
using Results = std::vector<Id>;

// Sets the point of the query with this number. False if there is none.
using QuerySource = FunctionRef<bool(size_t, simd::Aligned<float>&)>;

// Sets `vector` to the row's, but for the rotation. Under cosine it has length 1.
void decode_vector(const Codec& codec, Record node, float* vector);

// The nodes are only read, and may die or be replaced at any time.
class ResultFinder {
 public:
  // `mean` is that of the rows' vectors, and is borrowed.
  ResultFinder(Index& index, std::span<const float> mean, size_t threads);

  // Also covers the use of the results.
  static size_t bytes_per_query(const Shape& shape);
  // Of compare(), in microseconds for a query and a node.
  static double comparison_time(const Shape& shape);

  // Compares each query with each of `nodes`, by 8-bit matrix products. Unlike a search, that finds
  // the nodes which the graph hides, and those are the ones in need of edges.
  Results compare(QuerySource queries, size_t count, std::span<const Id> nodes);

  // Replaces one query's results by those of a search that starts from them too.
  void search(const float* point, const GraphRoot& root, size_t pool, std::span<Id> results);

 private:
  // Turns the vector into one whose distances from others sort as scores do, and adds that.
  void add_query(const float* point, Offsets& queries);

  Index& index_;
  std::span<const float> mean_;
  Workers workers_;
  Scorer scorer_;
  BeamSearch search_;
  std::vector<float> scratch_;
};

}  // namespace pgdisk
