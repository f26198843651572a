// Append-only byte streams. They stay in memory until together they outgrow their allowance, and
// from then on all lie in the host's temporary files.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <unordered_set>
#include <vector>

#include "types/core_host.h"

namespace pgdisk {

class Spool;

class SpoolSpace {
 public:
  SpoolSpace(const CoreBuildHost& host, size_t allowance) : host_(host), allowance_(allowance) {}

  bool has_spilled() const { return has_spilled_; }
  // Removes every file, which no destructor does: after a failure, that is the host's task.
  void discard_all();

 private:
  friend class Spool;

  const CoreBuildHost& host_;
  size_t allowance_;
  size_t used_ = 0;
  bool has_spilled_ = false;
  std::unordered_set<Spool*> spools_;
};

class Spool {
 public:
  static constexpr size_t kChunkBytes = size_t{32} << 10;

  explicit Spool(SpoolSpace& space) : space_(space) { space_.spools_.insert(this); }
  Spool(const Spool&) = delete;
  ~Spool();

  uint64_t size() const { return size_; }
  bool is_in_file() const { return space_.has_spilled(); }

  void append(const void* data, size_t bytes) {
    if (bytes > 0 && bytes <= room_) {
      std::memcpy(chunks_.back()->data() + (kChunkBytes - room_), data, bytes);
      room_ -= bytes;
      size_ += bytes;
    } else {
      append_across_chunks(static_cast<const uint8_t*>(data), bytes);
    }
  }
  void read(uint64_t offset, void* data, size_t bytes) const;
  // Draws bytes that will soon be read into the CPU's cache, if they are in memory.
  void touch(uint64_t offset, size_t bytes) const;

  // For a spool that will not grow for a while: gives up its buffer, if it has a file.
  void rest();
  void discard();

 private:
  using Chunk = std::array<uint8_t, kChunkBytes>;

  void append_across_chunks(const uint8_t* data, size_t bytes);
  void drop_chunks();

  SpoolSpace& space_;
  int file_ = -1;
  uint64_t size_ = 0;
  uint64_t in_file_ = 0;  // the chunks hold the bytes after these
  size_t room_ = 0;       // in the last chunk
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

// Reads a spool of plain values from its start.
template <class T>
class SpoolReader {
 public:
  explicit SpoolReader(const Spool& spool) : spool_(spool) {}

  // False at the end, which leaves `value` as it was.
  bool next(T& value) {
    if (position_ == values_.size()) {
      values_.resize(std::min<uint64_t>(Spool::kChunkBytes, spool_.size() - read_) / sizeof(T));
      spool_.read(read_, values_.data(), values_.size() * sizeof(T));
      read_ += values_.size() * sizeof(T);
      position_ = 0;
    }
    if (values_.empty()) return false;
    value = values_[position_++];
    return true;
  }

  template <class Use>
  void for_each(Use use) {
    for (T value{}; next(value);) use(value);
  }

 private:
  const Spool& spool_;
  uint64_t read_ = 0;
  std::vector<T> values_;
  size_t position_ = 0;
};

}  // namespace pgdisk
