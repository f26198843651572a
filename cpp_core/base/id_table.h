// Numbers 32-bit ids in order of arrival: a hash set that also serves as a map into an array.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace pgdisk {

class IdTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;
  // The most that an id can take, while the table grows.
  static constexpr size_t kBytesPerId = 48;

  size_t size() const { return size_; }
  bool contains(uint32_t id) const { return find(id) != kAbsent; }
  uint32_t find(uint32_t id) const { return cells_[position(id)].number; }

  // True if the id is new.
  bool insert(uint32_t id) {
    Cell& cell = cells_[position(id)];
    if (cell.number != kAbsent) return false;
    cell = {id, size_++};
    if (size_t{size_} * 2 > cells_.size()) grow();
    return true;
  }

  // Keeps room for as many ids as it last held.
  void clear() {
    cells_.assign(std::max(kLeastCells, std::bit_ceil(size_t{size_} * 2)), Cell{});
    size_ = 0;
  }

 private:
  struct Cell {
    uint32_t id = 0;
    uint32_t number = kAbsent;
  };
  static constexpr size_t kLeastCells = 512;

  size_t position(uint32_t id) const {
    const size_t mask = cells_.size() - 1;
    size_t at = (id * 0x9e3779b97f4a7c15ULL >> 32) & mask;
    while (cells_[at].number != kAbsent && cells_[at].id != id) at = (at + 1) & mask;
    return at;
  }

  void grow() {
    for (const Cell cell : std::exchange(cells_, std::vector<Cell>(cells_.size() * 2))) {
      if (cell.number != kAbsent) cells_[position(cell.id)] = cell;
    }
  }

  std::vector<Cell> cells_ = std::vector<Cell>(kLeastCells);
  uint32_t size_ = 0;
};

}  // namespace pgdisk
