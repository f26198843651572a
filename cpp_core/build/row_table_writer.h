// Builds a new index's row table: sorts the records' rows into table order, and packs the pages.
#pragma once

#include <memory>
#include <vector>

#include "build/entry_sorter.h"
#include "layout/geometry.h"
#include "layout/row_page.h"

namespace pgdisk {

class RowTableWriter {
 public:
  // The table takes the blocks from `first_block` on, apart from those of maps.
  RowTableWriter(BuildContext& build, const Geometry& geometry, uint32_t first_block, RowRange rows,
                 size_t code_bytes);

  uint32_t root() const { return root_; }
  uint32_t estimate_leaves(uint64_t records) const;

  void add_rows(Record record) { sorter_.add_rows(record); }
  // For a tree without codes.
  void add(RowKey key) { sorter_.add(key); }
  // Packs the pages. Returns the first block after them.
  uint32_t close();
  // `page_at` gives the place for a block's bytes. It is asked for ascending blocks.
  void write(FunctionRef<uint8_t*(uint32_t)> page_at);

 private:
  RowPageBuffer& page_with_room(size_t level, CoreRow row, size_t bytes);
  void close_page(size_t level, CoreRow high);

  const Geometry& geometry_;
  size_t code_bytes_;
  RowRange rows_;
  EntrySorter sorter_;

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
