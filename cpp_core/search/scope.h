// The part of an index that one query covers: all of it, or the graphs of the keys that it names.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "layout/index.h"

namespace pgdisk {

class Scope {
 public:
  explicit Scope(Index& index) : index_(index) {}

  void start(const CoreQuery& query);

  bool is_whole_index() const { return !names_keys_; }
  // None, if the index has keys and the query names none.
  Graphs graphs() const { return graphs_; }
  bool covers(CoreKey key) const {
    return is_whole_index() || std::ranges::binary_search(graphs_, key, {}, &GraphRoot::key);
  }
  bool contains(Record record) const { return covers(record.key()); }

  // Estimates. The second is in microseconds, to rank every row with every page in memory.
  double records() const;
  double pass_time() const;
  // Whether a search should go without the graphs from the start.
  bool prefers_pass(const CoreQuery& query) const;

  // As for_each_linked_record, with the unlinked records taken as part of the ring. The index must
  // have keys.
  void for_each_record(std::span<const Part> links, FunctionRef<void(Record)> use) const;

 private:
  void for_each_unlinked_record(FunctionRef<void(Record)> use) const;

  Index& index_;
  bool names_keys_ = false;
  std::vector<GraphRoot> graphs_;
  double nodes_ = 0;  // of the keys named
};

}  // namespace pgdisk
