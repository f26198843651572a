// Holds rows until it is flushed, and then stores them in the cheapest of three ways: a merge, the
// backlog, or direct inserts. docs/bulk-writes.md gives the reasons.
#pragma once

#include <optional>

#include "merge/held_rows.h"
#include "merge/merger.h"
#include "update/inserter.h"

namespace pgdisk {

class BatchInserter {
 public:
  BatchInserter(const CorePages& pages, const CoreInsertHost& host);

  // Returns whether it holds any rows now.
  bool insert(const HeldRow& row);
  void flush();

 private:
  bool is_full() const;
  uint64_t count_nodes(CoreKey key);
  MergedGraphs choose_graphs_to_merge();
  bool has_space_to_merge(const MergedGraphs& graphs) const;
  MergedGraphs merge_if_cheaper();
  void insert_singly(const MergedGraphs& merged);
  void tend_backlog(size_t added);
  Inserter& direct();

  CoreInsertHost host_;
  Index index_;
  HeldRows held_;
  std::optional<Inserter> direct_;  // a row that goes to the backlog needs none
};

}  // namespace pgdisk
