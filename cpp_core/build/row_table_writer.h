// Builds a new index's row table: sorts the records' rows into table order, and packs the pages.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "build/build_context.h"
#include "layout/geometry.h"
#include "layout/row_page.h"

namespace pgdisk {

// Some rows, all within [low, high].
struct RowRange {
  uint64_t count = 0;
  CoreRow low = kEndOfRows;
  CoreRow high = 0;

  void add(CoreRow row) { *this = {count + 1, std::min(low, row), std::max(high, row)}; }
};

class RowTableWriter {
 public:
  // The table takes the blocks from `first_block` on, apart from those of maps.
  RowTableWriter(BuildContext& build, const Geometry& geometry, uint32_t first_block, RowRange rows,
                 size_t code_bytes);

  uint32_t root() const { return root_; }
  uint32_t estimate_leaves(uint64_t records) const;

  void add_rows(Record record);
  // For a tree without codes.
  void add(RowKey key) { route(reinterpret_cast<const uint8_t*>(&key)); }
  // Packs the pages. Returns the first block after them.
  uint32_t close();
  // `page_at` gives the place for a block's bytes. It is asked for ascending blocks.
  void write(FunctionRef<uint8_t*(uint32_t)> page_at);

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
  void pack(const Bucket& bucket);

  RowPageBuffer& page_with_room(size_t level, CoreRow row, size_t bytes);
  void close_page(size_t level, CoreRow high);

  BuildContext& build_;
  const Geometry& geometry_;
  size_t code_bytes_;
  size_t entry_bytes_;
  size_t most_sorted_;  // entries in memory at a time
  RowRange rows_;

  std::vector<float> scratch_;
  std::vector<uint8_t> entry_;
  std::vector<Bucket> open_;
  CoreRow open_low_ = 0;
  CoreRow open_span_ = 1;
  std::vector<Bucket> waiting_;  // the lowest rows last

  struct OpenPage {
    CoreRow low;
    std::unique_ptr<RowPageBuffer> page;
  };
  std::vector<OpenPage> levels_;
  // The root comes first in the file but is known last, so the other pages wait here.
  Spool closed_pages_;
  uint32_t root_;
  uint32_t last_block_;
};

}  // namespace pgdisk
