// Sorts entries of the row table into table order, within the build's memory.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "build/build_context.h"
#include "layout/row_page.h"

namespace pgdisk {

// Some rows, all within [low, high].
struct RowRange {
  uint64_t count = 0;
  CoreRow low = kEndOfRows;
  CoreRow high = 0;

  void add(CoreRow row) { *this = {count + 1, std::min(low, row), std::max(high, row)}; }
};

class EntrySorter {
 public:
  // For at most these rows.
  EntrySorter(BuildContext& build, RowRange rows, size_t code_bytes);

  void add_rows(Record record);
  // For a tree without codes.
  void add(RowKey key) { route(reinterpret_cast<const uint8_t*>(&key)); }
  // Shows all of them, in runs.
  void finish(FunctionRef<void(std::span<const RowEntry>)> use);

 private:
  struct Bucket {
    RowRange rows;
    std::unique_ptr<Spool> entries;  // a RowKey tagged with a Kind, and after kNode a code
  };

  void open_buckets(RowRange rows);
  void route(const uint8_t* entry);
  size_t size_of(RowKey key) const;
  void close_buckets();
  void distribute(const Bucket& bucket);
  void sort(const Bucket& bucket, FunctionRef<void(std::span<const RowEntry>)> use) const;

  BuildContext& build_;
  size_t entry_bytes_;
  size_t most_sorted_;  // entries in memory at a time

  std::vector<float> scratch_;
  std::vector<uint8_t> entry_;
  std::vector<Bucket> open_;
  CoreRow open_low_ = 0;
  CoreRow open_span_ = 1;
  std::vector<Bucket> waiting_;  // the lowest rows last
};

}  // namespace pgdisk
