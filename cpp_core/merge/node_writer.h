// Puts the records of a merge's second pass on their pages, while others use the index.
#pragma once

#include <vector>

#include "build/stages.h"
#include "layout/index.h"

namespace pgdisk {

// The caller holds the merge lock, so no record is freed meanwhile.
class NodeWriter final : public LinkedNodes {
 public:
  explicit NodeWriter(Index& index);

  // For a new node, whose id is reserved and whose successor is the next new one of its graph.
  // `anchor` is a node of that graph that cannot die.
  void add(Record node, Id anchor);
  void finish() { store_run(); }

  void read(std::span<MutableRecord> records) override;
  void write(std::span<Revision> revisions) override;

 private:
  void store_run();
  bool try_to_splice_run();
  void set_successor(MutableRecord node, Record successor);

  Index& index_;

  // The new nodes that wait to be stored: the first run_size_, all of one page and one graph.
  std::vector<RecordBuffer> run_;
  size_t run_size_ = 0;
  Id anchor_ = kNoId;
  Id predecessor_ = kNoId;  // of that run, on the ring

  RecordBuffer last_;
  RecordBuffer successor_;
  simd::Aligned<float> difference_;
  Offsets offsets_;
};

}  // namespace pgdisk
