// Reads the host's filter, and finds its rows in the row table, in bounded memory.
#pragma once

#include <span>
#include <vector>

#include "layout/row_cursor.h"

namespace pgdisk {

class FilterReader {
 public:
  // `filter` may be null.
  void start(const CoreFilter* filter, CoreGuard guard, size_t memory_bytes);

  bool has_filter() const { return filter_.next != nullptr; }
  const CoreFilter& filter() const { return filter_; }

  // Reads some more rows and keeps them for read_all. False if it cannot: the filter has ended or
  // cannot be read in part, memory is full, or all probes together would take over `most_time`.
  bool probe(double most_time);
  // How many rows it keeps, a whole heap block counting as one, and whether those are all.
  size_t rows_kept() const { return rows_.size(); }
  bool has_all_rows() const { return state_ == State::kAllKept; }

  // Shows a cursor on each batch of the filter's rows, which `read` must take to its end, and
  // whose rows it must report to found(). A row may come more than once.
  void read_all(RowCursor& cursor, FunctionRef<void()> read);
  void found(std::span<const RowEntry> entries);

  // Of all queries, in microseconds, by the filter's own estimates.
  double time() const { return time_; }

 private:
  enum class State : uint8_t {
    kClosed,
    kOpen,  // rows_ holds all that has been read
    kAllKept,
  };

  void open();
  bool read_more(size_t most);
  void look_up(RowCursor& cursor, FunctionRef<void()> read);
  std::vector<CoreRow> roots_of_missing_rows() const;

  CoreFilter filter_{};
  CoreGuard guard_ = nullptr;
  State state_ = State::kClosed;
  size_t most_rows_ = 0;
  std::vector<CoreRow> rows_;
  std::vector<CoreRow> scratch_;  // for sorting, and then for noting the rows that are found
  bool is_noting_ = false;
  double time_ = 0;
};

}  // namespace pgdisk
