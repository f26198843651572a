// The arithmetic from ids to slots and from slots to blocks.
//
// Without update combining, a record's id is its slot. With it, the file is a series of groups: a
// map page, from kIdsPerMap ids to their slots, and then twice as many slots. A record is built in
// its home slot, which leaves every page half empty, and may move to any slot of any group.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/failure.h"
#include "layout/record.h"
#include "layout/shape.h"

namespace pgdisk {

using Slot = uint32_t;
inline constexpr Slot kUnmapped = UINT32_MAX;

class Geometry {
 public:
  static constexpr uint32_t kIdsPerMap = kPageBodyBytes / sizeof(Slot);

  Geometry(const Shape& shape, uint32_t first_block)
      : first_block_(first_block),
        slot_bytes_(shape.slot_bytes),
        slots_per_page_(shape.slots_per_page()),
        pages_per_group_(
            shape.update_combining != 0 ? divide_up(size_t{2} * kIdsPerMap, slots_per_page_) : 0) {}

  bool has_map() const { return pages_per_group_ != 0; }
  uint32_t first_block() const { return first_block_; }
  uint32_t slots_per_page() const { return slots_per_page_; }

  // Both blocks and slots must stay below UINT32_MAX.
  uint32_t max_blocks() const {
    const uint32_t pages = (UINT32_MAX - first_block_ - 1) / slots_per_page_;
    if (!has_map()) return first_block_ + pages;
    return first_block_ + pages / pages_per_group_ * (pages_per_group_ + 1);
  }

  // No id from this one on exists in a file of `blocks` blocks.
  Id id_limit(uint32_t blocks) const {
    const uint32_t pages = std::clamp(blocks, first_block_, max_blocks()) - first_block_;
    if (!has_map()) return pages * slots_per_page_;
    return divide_up(pages, pages_per_group_ + 1) * kIdsPerMap;
  }

  uint32_t block_of(Slot slot) const {
    const uint32_t page = slot / slots_per_page_;
    return first_block_ + page + (has_map() ? page / pages_per_group_ + 1 : 0);
  }
  size_t offset_of(Slot slot) const {
    return kPageBodyOffset + size_t{slot % slots_per_page_} * slot_bytes_;
  }
  Slot first_slot(uint32_t block) const {
    return (block - first_block_ - (has_map() ? group_of(block) + 1 : 0)) * slots_per_page_;
  }

  Slot home_slot(Id id) const {
    if (!has_map()) return id;
    const uint32_t in_group = id % kIdsPerMap;
    const uint32_t page = 2 * in_group / slots_per_page_;
    return (id / kIdsPerMap * pages_per_group_ + page) * slots_per_page_ + in_group -
           divide_up(size_t{page} * slots_per_page_, 2);
  }

  // A map entry is its slot plus one, so that an empty page maps nothing.
  static uint32_t entry_for(Slot slot) { return slot + 1; }
  static Slot mapped_slot(const uint8_t* map, Id id) {
    return load_unaligned<uint32_t>(map + map_offset(id)) - 1;
  }
  static size_t map_offset(Id id) { return kPageBodyOffset + id % kIdsPerMap * sizeof(Slot); }
  uint32_t map_block(Id id) const {
    return first_block_ + id / kIdsPerMap * (pages_per_group_ + 1);
  }
  Id first_id_of_group(uint32_t block) const { return group_of(block) * kIdsPerMap; }
  bool is_map(uint32_t block) const {
    return has_map() && block == map_block(first_id_of_group(block));
  }

  // The first block from this one on that may be set apart.
  uint32_t usable_block(uint32_t block) const {
    if (is_map(block)) ++block;
    if (block >= max_blocks()) throw LimitExceeded("no more records fit in the index");
    return block;
  }

 private:
  uint32_t group_of(uint32_t block) const {
    return (block - first_block_) / (pages_per_group_ + 1);
  }

  uint32_t first_block_;
  uint32_t slot_bytes_;
  uint32_t slots_per_page_;
  uint32_t pages_per_group_;
};

}  // namespace pgdisk
