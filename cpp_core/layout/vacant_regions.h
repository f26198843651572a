// The parts of a format 2 index that hold no record, so that sweeps can pass over them.
//
// The ids are cut into equal regions, each with a byte on the metapage. VACUUM marks a region as
// vacant under the exclusive writers' lock, and an insert clears the mark before it creates a
// record there. Only a hub, which holds no row, may be created without that lock, and so lie in
// one.
#pragma once

#include <vector>

#include "layout/metapage.h"
#include "layout/record.h"

namespace pgdisk {

class VacantRegions {
 public:
  static constexpr size_t kCount = 4096;
  static constexpr size_t kOffset = kPageBodyOffset + kPageBodyBytes - kCount;

  enum class State : uint8_t {
    kInUse = 0,
    kFree = 1,
    kSetApart = 2,  // all of its pages are, so it has no free slot either
  };

  // None are vacant.
  VacantRegions() = default;
  // As they are now.
  explicit VacantRegions(Pages& pages);

  // The least Metapage::region_bits for which the regions cover these ids.
  static uint16_t bits_for(const Shape& shape, Id limit);
  static uint64_t ids_per_region(const Shape& shape, uint16_t bits) {
    return uint64_t{shape.slots_per_page()} << bits;
  }

  bool empty() const { return states_.empty(); }
  State state_of(Id id) const {
    return id / region_ids_ < states_.size() ? states_[id / region_ids_] : State::kInUse;
  }
  // The first id from this one on that is not in a vacant region, or `limit`.
  Id skip(Id id, Id limit) const;

  // If `bits` is new, all other regions are marked as in use.
  static void mark(Pages& pages, uint16_t bits, size_t region, State state);
  static void occupy(Pages& pages, Id id);

 private:
  uint64_t region_ids_ = 1;
  std::vector<State> states_;
};

}  // namespace pgdisk
