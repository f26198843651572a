// The rows that an inserter has been given and has not yet stored, in order of arrival.
#pragma once

#include <map>
#include <vector>

#include "build/entry_sorter.h"
#include "build/spool.h"

namespace pgdisk {

struct HeldRow {
  CoreRow row;
  CoreKey key;
  CoreArrival arrival;
  const void* vector;
};

// Some of them, in memory.
class HeldRun {
 public:
  size_t size() const { return bytes_.size() / stride_; }
  HeldRow operator[](size_t i) const {
    const auto header = load_unaligned<Header>(&bytes_[i * stride_]);
    return {header.row, header.key, header.arrival, &bytes_[i * stride_ + sizeof header]};
  }

 private:
  friend class HeldRows;

  struct Header {
    CoreRow row;
    CoreKey key : 56;
    CoreArrival arrival : 8;
  };

  size_t stride_ = 1;
  std::vector<uint8_t> bytes_;
};

class HeldRows {
 public:
  HeldRows(const CoreBuildHost& host, size_t memory_bytes, size_t vector_bytes)
      : vector_bytes_(vector_bytes), space_(host, memory_bytes), spool_(space_) {}

  uint64_t size() const { return rows_.count; }
  uint64_t byte_count() const { return spool_.size(); }
  size_t stride() const { return sizeof(HeldRun::Header) + vector_bytes_; }
  RowRange range() const { return rows_; }
  const std::map<CoreKey, uint64_t>& rows_by_key() const { return rows_by_key_; }

  void add(const HeldRow& held) {
    const HeldRun::Header header{held.row, held.key, held.arrival};
    spool_.append(&header, sizeof header);
    spool_.append(held.vector, vector_bytes_);
    rows_.add(held.row);
    ++rows_by_key_[held.key];
  }

  // Up to `count`.
  void read(uint64_t first, size_t count, HeldRun& run) const {
    run.stride_ = stride();
    run.bytes_.resize(std::min<uint64_t>(count, size() - first) * stride());
    spool_.read(first * stride(), run.bytes_.data(), run.bytes_.size());
  }

  // Shows each row and its position, until `use` returns false.
  void for_each(FunctionRef<bool(const HeldRow&, uint64_t)> use) const {
    HeldRun run;
    for (uint64_t first = 0; first < size(); first += run.size()) {
      read(first, divide_up(Spool::kChunkBytes, stride()), run);
      for (size_t i = 0; i < run.size(); ++i) {
        if (!use(run[i], first + i)) return;
      }
    }
  }

  void clear() {
    spool_.discard();
    rows_ = {};
    rows_by_key_.clear();
  }

 private:
  size_t vector_bytes_;
  SpoolSpace space_;
  Spool spool_;
  RowRange rows_;
  std::map<CoreKey, uint64_t> rows_by_key_;
};

}  // namespace pgdisk
