// The ids of the dead records, in bounded memory.
#pragma once

#include <algorithm>
#include <vector>

#include "layout/record_store.h"

namespace pgdisk {

// A bit an id. If memory is short, ids share bits, and the record itself settles a doubt.
class DeadSet {
 public:
  DeadSet(RecordStore& store, Id limit, size_t memory_bytes)
      : store_(store), limit_(limit), bits_(std::clamp<size_t>(memory_bytes * 8, 1, limit + 1)) {}

  void add(Id id) {
    if (id < limit_) bits_[position(id)] = true;
  }
  bool may_contain(Id id) const { return id < limit_ && bits_[position(id)]; }

  // Call with no page locked.
  bool contains(Id id) const {
    return may_contain(id) && (bits_.size() > limit_ || store_.read(id)->is_dead());
  }

 private:
  size_t position(Id id) const { return id < bits_.size() ? id : id % bits_.size(); }

  RecordStore& store_;
  Id limit_;
  std::vector<bool> bits_;
};

}  // namespace pgdisk
