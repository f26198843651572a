// Where a scan's rows come from.
//
// A source puts rows into the scan's Collector, roughly nearest first. One source serves at a time.
// When it gives up, another takes over, and leaves out the rows that were found before.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "types/core_host.h"

namespace pgdisk {

// What a scan takes k to be, at least.
inline constexpr size_t kUsualRowCount = 10;

// The next rows that a scan is to return: `count` of them, after `settled` others.
struct Batch {
  uint64_t settled;
  size_t count;
};

class RowSource {
 public:
  RowSource() = default;
  RowSource(const RowSource&) = delete;
  virtual ~RowSource() = default;

  // Collects rows until none still to come is likely to belong in the batch, or none is left, or
  // the Collector is full. It may be asked again for the same batch. False if it gives up for good.
  virtual bool gather(Batch batch) = 0;
};

// A source that never gives up, and so can be a scan's last.
class CompleteSource : public RowSource {
 public:
  // Shows every row that has not been collected, in any order, with no page locked.
  virtual void for_each_remaining_row(FunctionRef<void(CoreRow)> use) = 0;
};

}  // namespace pgdisk
