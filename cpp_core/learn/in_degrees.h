// How many edges lead to each node, in bounded memory.
#pragma once

#include <cstdint>
#include <vector>

#include "layout/record_store.h"

namespace pgdisk {

// A byte an id. If memory is short, it counts for only some ids, and the others read as 0.
class InDegrees {
 public:
  // Sweeps the records.
  InDegrees(RecordStore& store, size_t memory_bytes)
      : stride_(store.id_limit() / memory_bytes + 1), counts_(store.id_limit() / stride_ + 1) {
    Sweep(store).for_each([&](Record record) {
      if (!record.is_live_node()) return;
      for (size_t i = 0; i < record.degree(); ++i) add(record.target(i), 1);
    });
  }

  size_t of(Id id) const { return is_counted(id) ? counts_[id / stride_] : 0; }
  void add(Id id, int edges) {
    if (!is_counted(id)) return;
    uint8_t& count = counts_[id / stride_];
    count = std::clamp<int>(count + edges, 0, UINT8_MAX);
  }

 private:
  bool is_counted(Id id) const { return id % stride_ == 0 && id / stride_ < counts_.size(); }

  uint32_t stride_;
  std::vector<uint8_t> counts_;
};

}  // namespace pgdisk
