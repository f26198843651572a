// Writes one chain of row lists to a spool. Until the index is written, a list is known by its
// number in that spool.
#pragma once

#include "build/spool.h"
#include "layout/record.h"

namespace pgdisk {

class ListChain {
 public:
  ListChain(Spool& lists, const Shape& shape, Kind kind) : lists_(lists), buffer_(shape) {
    buffer_.reset(kind);
  }

  // For a chain of copies.
  void set_vector(Record node) { buffer_.record().copy_vector(node); }

  void set_key(CoreKey key) { buffer_.record().set_key(key); }

  void add(CoreRow row) {
    if (rows_ == buffer_.record().row_capacity()) flush();
    buffer_.record().set_row(rows_++, row);
  }

  // Returns the number of the first list, or kNoId.
  Id finish() {
    if (rows_ > 0) flush();
    return buffer_.record().header().next;
  }

 private:
  void flush() {
    const MutableRecord list = buffer_.record();
    const size_t slot_bytes = list.shape().slot_bytes;
    lists_.append(list.bytes(), slot_bytes);
    list.header().next = lists_.size() / slot_bytes - 1;
    while (rows_ > 0) list.set_row(--rows_, 0);
  }

  Spool& lists_;
  RecordBuffer buffer_;
  size_t rows_ = 0;
};

}  // namespace pgdisk
