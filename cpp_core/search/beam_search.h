// DiskANN's beam search, one record at a time. The caller decides when it has seen enough.
#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "base/id_table.h"
#include "graph/scorer.h"
#include "layout/record_store.h"

namespace pgdisk {

// The worst of the `size` best scores so far: a candidate beyond it is not worth a read.
class Pool {
 public:
  void reset(size_t size) {
    size_ = size;
    heap_.clear();
  }
  float bound() const { return heap_.size() < size_ ? kInfinity : heap_.front(); }
  void offer(float score);

 private:
  size_t size_ = 1;
  std::vector<float> heap_;
};

class BeamSearch {
 public:
  struct Settings {
    size_t width;    // reads in flight, once pages miss
    float optimism;  // added to each edge's estimated cosine
    float caution;   // see Scorer::rank_edges
    bool resumable;  // keeps the candidates beyond the bound
    size_t memory_bytes;
    CoreRow held_out = 0;  // see CoreQuery
  };

  // Gets each record locked. One with a vector has just been scored, by the search's Scorer.
  using Visit = FunctionRef<void(Record, Score)>;

  BeamSearch(RecordStore& store, Scorer& scorer);

  // Forgets the last search and queues the entry points nearest the Scorer's point.
  void start(const Settings& settings);

  void queue_entry_points(size_t count);

  // Expands the next record. False if no candidate is estimated below `bound` or being read.
  bool step(float bound, Visit visit);

  // Reconsiders the candidates that an earlier, lower bound left aside.
  void raise_bound(float bound);

  // For a record that no edge leads to. `from` is the record that names it.
  void queue(Ranked candidate, Id from);

  // Claimed records are visited, or will be before step() next returns false.
  bool is_claimed(Id id) const { return claimed_.contains(id); }
  bool claim(Id id) { return claimed_.insert(id); }
  size_t claimed_count() const { return claimed_.size(); }
  bool is_out_of_memory() const {
    return claimed_.size() * IdTable::kBytesPerId > settings_.memory_bytes;
  }

  uint64_t hops() const { return hops_; }
  uint64_t misses() const { return misses_; }

 private:
  struct Read {
    Id id;
    bool missed;
  };

  void narrow();
  void fill_beam(float bound);
  void queue_edges(std::span<const Ranked> edges, float bound, Id from);
  void push(Ranked candidate);
  void expand(Read read, float bound, Visit visit);
  void trim(std::vector<Ranked>& candidates) const;

  RecordStore& store_;
  Scorer& scorer_;
  Settings settings_{};

  // A node is queued by every parent that finds it, since each gives an independent estimate.
  std::vector<Ranked> frontier_;  // a min-heap
  std::vector<Ranked> deferred_;
  std::vector<Ranked> promising_;
  std::vector<Ranked> entries_;
  IdTable claimed_;
  std::vector<Read> beam_;  // oldest first
  size_t hits_in_a_row_ = 0;
  size_t width_ = 1;
  uint64_t hops_ = 0;
  uint64_t misses_ = 0;
};

}  // namespace pgdisk
