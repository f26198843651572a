// FreshDiskANN's StreamingMerge: links a large batch of rows by the stages of a build.
//
// The graph's old nodes are partitioned together with the new rows, which then find their
// neighbours among both. docs/concurrency.md says why each prefix of the writes leaves a valid
// index.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "build/stages.h"
#include "graph/hubs.h"
#include "graph/longest.h"
#include "merge/held_rows.h"
#include "merge/reservations.h"
#include "update/inserter.h"

namespace pgdisk {

struct MergedGraph {
  uint64_t old_nodes;  // an estimate
  uint64_t new_rows;

  // The first row is inserted directly. Nobody else can see it, so its node cannot die, and the
  // others join the ring there.
  Id anchor = kNoId;
  uint64_t rows_from = 0;  // the position of the key's next row among those held

  // Whether the old nodes choose all their edges again. Otherwise they only take offers.
  bool is_rebuilt() const { return new_rows >= old_nodes; }
};
using MergedGraphs = std::map<CoreKey, MergedGraph>;

// The caller holds the merge lock.
class Merger {
 public:
  Merger(Index& index, Inserter& inserter, const CoreInsertHost& host, const HeldRows& held,
         MergedGraphs& graphs);

  // At the most, in memory or in temporary files.
  static size_t spooled_bytes_per_point(const Shape& shape);

  void run();

 private:
  // Rows that share a node with others.
  struct Copies {
    Id node;
    Id first_list;  // its number in lists_
    std::array<CoreRow, kRowsInNode> rows;
  };

  void choose_centres();
  void insert_anchors();
  void for_each_live_node(CoreKey key, FunctionRef<void(Record)> use);
  void add_old_nodes(Spool& points);
  void add_new_rows(Spool& points);
  void admit(MutableRecord point);
  void link_nodes(const Clusters& clusters);
  void add_copies();
  void choose_entry_points();
  void relink_latecomers();

  Index& index_;
  Inserter& inserter_;
  const HeldRows& held_;
  MergedGraphs& graphs_;

  BuildContext build_;
  Reservations reservations_;
  EntrySorter entries_;
  Spool lists_;
  Spool copies_;

  // These see every node of the merge.
  EntryPointSample entry_points_;
  LongestVectors longest_;
  std::vector<bool> is_merged_;  // by id; ids share bits if memory is short
};

// To follow a merge, once its memory is free.
void learn_after_merge(Index& index, const CoreInsertHost& host, const MergedGraphs& graphs);

}  // namespace pgdisk
