// Reads entries of the row table in table order, a leaf at a time, with the reads overlapped.
//
// It sees every entry that was there when it was first started, and is still there. Others it may
// miss, so make a new one for each query.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layout/row_table.h"

namespace pgdisk {

class RowCursor {
 public:
  // It starts on all rows.
  explicit RowCursor(const RowTable& table);

  void start_on_all_rows();
  // `wanted` ascends, may repeat, and is borrowed. An offset of 0 stands for a whole heap block.
  void start(std::span<const CoreRow> wanted);

  // Shows the next leaf's entries, if it has any that are wanted, with the leaf locked. False at
  // the end.
  bool next(FunctionRef<void(std::span<const RowEntry>, uint32_t block)> use);

  uint64_t leaves_read() const { return leaves_read_; }
  uint64_t leaves_missed() const { return leaves_missed_; }

 private:
  // The rows that are left: those that wanted_[at] and the later ones stand for, from `row` on.
  struct Position {
    size_t at;
    CoreRow row;
  };
  // A leaf as its parent describes it.
  struct Visit {
    Position from;
    uint32_t block;
    CoreRow low;
    CoreRow high;
  };

  CoreRow end_of(CoreRow wanted) const;
  void advance_to(CoreRow row);
  void plan_visits();
  size_t guess_position(const Visit& visit, CoreRow row) const;
  void touch(const Visit& visit) const;
  void collect(RowPage leaf, const Visit& visit);

  const RowTable& table_;
  std::span<const CoreRow> wanted_;
  bool wants_all_ = false;
  Position unplanned_{};

  std::unique_ptr<RowPageBuffer> parent_;  // the last one read, or the root if that is a leaf
  CoreRow parent_low_ = kEndOfRows;

  std::vector<Visit> visits_;
  size_t next_visit_ = 0;
  float keys_per_block_ = 0;
  std::vector<RowEntry> entries_;
  uint64_t leaves_read_ = 0;
  uint64_t leaves_missed_ = 0;
};

}  // namespace pgdisk
