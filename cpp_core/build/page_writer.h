// Writes a new index's pages, once each and in order, from its records in id order.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "build/build_context.h"
#include "build/row_table_writer.h"
#include "layout/geometry.h"
#include "layout/metapage.h"

namespace pgdisk {

class PageWriter {
 public:
  // Writes the metapage and the codec, for an index that will have `records` records and
  // `rows`. It sets the metapage's fields that describe the file. `directory` holds a RowKey for
  // each entry of that, in any order.
  PageWriter(BuildContext& build, Metapage meta, uint64_t records, RowRange rows,
             const Spool& directory);

  // The record's id must be the next one.
  void add(Record record);
  void finish();

 private:
  uint8_t* page(uint32_t block);
  void flush();

  const BuildContext& build_;
  Geometry geometry_;
  uint64_t records_;
  std::vector<uint32_t> centre_blocks_;
  std::optional<RowTableWriter> directory_;
  std::optional<RowTableWriter> row_table_;
  uint32_t first_buffered_ = 0;
  std::vector<uint8_t> buffer_;
};

}  // namespace pgdisk
