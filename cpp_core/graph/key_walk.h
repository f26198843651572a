// Finds all of one key's records by their links: round its ring, and along its chains of lists.
#pragma once

#include "base/function_ref.h"
#include "layout/index.h"

namespace pgdisk {

// The living records that a link of the directory, or a node's link to its copies, leads to.
//
// It meets all that live throughout the walk, unless VACUUM frees records meanwhile. If the first
// node dies meanwhile, it may meet some twice.
class LinkCursor {
 public:
  LinkCursor(RecordStore& store, CoreKey key, Id first, Kind kind)
      : store_(store), key_(key), kind_(kind), id_(first) {}
  LinkCursor(RecordStore& store, const GraphRoot& root, Part link)
      : LinkCursor(store, root.key(), root[link], kind_in(link)) {}

  // Shows the next one, locked. False at the end.
  bool next(FunctionRef<void(Record)> use);
  // The record that a link led astray to, after a living one, or else kNoId.
  Id stray() const { return stray_; }

 private:
  RecordStore& store_;
  CoreKey key_;
  Kind kind_;
  Id id_;
  Id first_living_ = kNoId;
  Id landmark_ = kNoId;
  uint64_t steps_ = 0;
  Id stray_ = kNoId;
};

// kNoId if nothing lives there. The caller must keep VACUUM from freeing records.
Id first_living(RecordStore& store, const GraphRoot& root, Part link);

// Shows a copy, without edges, of every living record that these links of the graphs lead to, and
// of the nodes' lists. Some may come twice. It needs no lock against VACUUM, but the roots must
// have been read after index.meta().
void for_each_linked_record(Index& index, Graphs graphs, std::span<const Part> links,
                            FunctionRef<void(Record)> use);

}  // namespace pgdisk
