// Reads the rows of one chain of lists outside the graph, a list at a time, each row once.
//
// Between calls, VACUUM may free the list that the reader stands on, and an insert may reuse its
// slot. If the chain is lost that way, a sweep finds the lists that have not been read.
#pragma once

#include <optional>

#include "base/function_ref.h"
#include "base/id_table.h"
#include "layout/record_store.h"

namespace pgdisk {

class ListReader {
 public:
  ListReader(RecordStore& store, ListHead head, size_t memory_bytes)
      : store_(store), head_(head), most_visited_(memory_bytes / IdTable::kBytesPerId) {}

  // Shows some more rows, perhaps none, and perhaps under a page's lock. False at the end.
  bool next(FunctionRef<void(CoreRow)> use);
  bool is_sweeping() const { return sweep_.has_value(); }

 private:
  enum class Step : uint8_t { kRead, kEnd, kLost };

  Step follow_chain(FunctionRef<void(CoreRow)> use);

  RecordStore& store_;
  ListHead head_;
  size_t most_visited_;  // past that it sweeps, which needs no more memory
  IdTable visited_;
  Id last_read_ = kNoId;
  std::optional<Sweep> sweep_;
};

}  // namespace pgdisk
