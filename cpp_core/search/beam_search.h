// DiskANN's beam search, one record at a time. The caller decides when it has seen enough.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/top_k.h"
#include "graph/scorer.h"
#include "layout/record_store.h"
#include "search/descents.h"
#include "search/frontier.h"
#include "search/nearest_nodes.h"

namespace pgdisk {

class BeamSearch {
 public:
  struct Settings {
    Graphs graphs;          // borrowed
    size_t width;           // reads in flight, once pages miss
    float rounding_margin;  // see Scorer::estimate_edges
    size_t memory_bytes;
    CoreRow held_out = 0;  // see CoreQuery
    bool watches = false;  // whether to keep nearest() up to date
  };

  // Gets each record locked. One with a vector has just been scored, by the search's Scorer.
  using Visit = FunctionRef<void(Record, Score)>;

  BeamSearch(RecordStore& store, Scorer& scorer);

  // Forgets the last search and queues the entry points nearest the Scorer's point.
  void start(const Settings& settings);

  // Reads and expands the next record. False if no candidate is estimated below `bound` or being
  // read.
  bool step(float bound, Visit visit);

  // To be asked when step() has returned false. If the point is remote from the nearest nodes, it
  // starts some Descents for step() to follow, the more the remoter. False once it starts none.
  // `effort` multiplies their number.
  bool look_elsewhere(float effort = 1);
  const NearestNodes& nearest() const { return nearest_; }
  void watch_at_least(size_t nodes) { nearest_.keep_at_least(nodes); }

  // A few, whatever their estimates. They differ from point to point.
  std::span<const Ranked> random_entry_points() const { return random_entries_; }

  // For a record that no edge leads to. `from` is the record that names it.
  void queue(Ranked candidate, Id from);

  // The records that it has claimed are visited, or will be before step() next returns false.
  Frontier& frontier() { return frontier_; }
  const Frontier& frontier() const { return frontier_; }

  // Of this search.
  uint64_t steps() const { return steps_; }
  // Of all searches.
  uint64_t hops() const { return hops_; }
  uint64_t misses() const { return misses_; }

 private:
  struct Read {
    Id id;
    bool missed;
    std::optional<float> descends_from;  // see Descents::Step
  };

  std::vector<Ranked> best_entry_points(size_t count);
  void queue_longest(const GraphRoot& root);
  void collect_leads();
  void narrow();
  void fill_beam(float bound);
  EdgeEstimates estimate_edges(Record record, float rounding_margin);
  Score checked_score(Record record);
  bool is_held_out(Record record) const;
  EdgeEstimates expand(Record record, Score score, Visit visit);
  void score_mates(const LockedRecord& locked);

  RecordStore& store_;
  Scorer& scorer_;
  Settings settings_{};

  Frontier frontier_;
  NearestNodes nearest_;
  Descents descents_;
  std::vector<Ranked> random_entries_;
  std::vector<Read> beam_;  // oldest first
  size_t hits_in_a_row_ = 0;
  size_t width_ = 1;
  uint64_t steps_ = 0;
  uint64_t hops_ = 0;
  uint64_t misses_ = 0;
};

}  // namespace pgdisk
