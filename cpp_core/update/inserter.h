// OdinANN's direct insert. Every prefix of its page writes leaves a valid index.
#pragma once

#include <vector>

#include "graph/delta_prune.h"
#include "graph/prune.h"
#include "graph/scorer.h"
#include "layout/index.h"
#include "search/beam_search.h"

namespace pgdisk {

class Inserter {
 public:
  explicit Inserter(const CorePages& pages);

  void insert(CoreRow row, const void* vector, size_t beam_width);

 private:
  struct Candidate {
    Id id;
    float squared_norm;
  };

  bool try_insert(CoreRow row, size_t beam_width);
  bool try_link();
  Id find_candidates(size_t beam_width);
  void add_candidate(Record record);
  size_t candidate_for(Id id);
  void choose_edges(size_t successor);
  void add_back_edges();
  void offer_as_longest();
  NewEdge back_edge(size_t candidate, Id id);

  bool add_row(Id owner, Kind list_kind, CoreRow row);
  void ensure_centre();
  void start_ring();

  Index index_;
  Scorer scorer_;
  BeamSearch search_;
  Pool pool_;
  Pruner pruner_;
  DeltaPruner delta_pruner_;

  simd::Aligned<float> point_;
  std::vector<float> scratch_;
  RecordBuffer image_;
  std::vector<Candidate> candidates_;
  Offsets toward_new_;  // from each candidate
  Offsets from_new_;    // to the candidates in `order_`
  std::vector<size_t> order_;
  std::vector<size_t> edge_candidates_;  // the candidate at the end of each of the image's edges
  std::vector<Id> neighbors_;
  Id created_ = kNoId;
};

}  // namespace pgdisk
