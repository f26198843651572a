// The checks of the row table, which need no quiet index.
#pragma once

#include <vector>

#include "layout/index.h"

namespace pgdisk {

class RowTableVerifier {
 public:
  // For the index's row table, or the tree of its directory.
  RowTableVerifier(Index& index, const RowTable& table) : index_(index), table_(table) {}

  // The tree's order, bounds and marks, and each entry by itself.
  void check_tree();
  // Each row of this copy of a record has an entry that leads there, and the right code.
  void check_entries(Record record);
  bool is_code_of(Record record, const uint8_t* code);

 private:
  void check_level(uint16_t level);
  void check_page(RowPage page, uint32_t block, CoreRow low);
  const char* fault_of_entry(Record record, CoreRow row, uint32_t* block);

  Index& index_;
  const RowTable& table_;
  std::vector<float> point_;
};

}  // namespace pgdisk
