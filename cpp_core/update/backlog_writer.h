// Stores rows as unlinked records, in the backlog, and links them later.
#pragma once

#include <vector>

#include "base/id_table.h"
#include "layout/backlog.h"
#include "update/inserter.h"

namespace pgdisk {

class BacklogWriter {
 public:
  // The index must have BatchWrites and a centre.
  explicit BacklogWriter(Index& index);

  // Takes the row, to be stored by flush() at the latest. False if it should be inserted directly:
  // if it has no place in the graph, or a recent row has its vector, and so they can share a node.
  bool add(CoreRow row, CoreKey key, const void* vector);
  void flush();

 private:
  MutableRecord image(size_t i) {
    return {&images_[i * index_.shape().slot_bytes], index_.shape()};
  }
  uint8_t* code(size_t i) { return &codes_[i * index_.codec().row_code().bytes()]; }
  bool note_vector(CoreKey key, const uint8_t* code);
  size_t store_some(size_t first);

  Index& index_;
  Backlog backlog_;
  IdTable recent_vectors_;  // their hashes

  size_t count_ = 0;
  std::vector<uint8_t> images_;
  std::vector<uint8_t> codes_;
  simd::Aligned<float> point_;
  std::vector<float> scratch_;
};

// Links up to so many of the oldest rows.
void link_backlog(Index& index, Inserter& inserter, size_t most_rows);

}  // namespace pgdisk
