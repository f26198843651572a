#include "layout/vacant_regions.h"

#include <algorithm>
#include <array>

namespace pgdisk {
namespace {

using State = VacantRegions::State;

// A sweep reads this many pages at a time anyway.
constexpr uint16_t kLeastBits = 5;

void stage_state(PageLocks& locks, Metapage meta, size_t region, State state) {
  const bool was_vacant = locks[kMetaBlock][VacantRegions::kOffset + region] != 0;
  if (meta.vacant_regions > 0 && was_vacant) --meta.vacant_regions;
  if (state != State::kInUse) ++meta.vacant_regions;
  locks.stage_value(kMetaBlock, kPageBodyOffset, meta);
  locks.stage_value(kMetaBlock, VacantRegions::kOffset + region, state);
}

// kCount if the id is in no region that is marked.
size_t marked_region_of(const uint8_t* metapage, Id id) {
  const Metapage meta = Metapage::checked(metapage);
  if (meta.vacant_regions == 0) return VacantRegions::kCount;
  const size_t region = id / VacantRegions::ids_per_region(meta.shape, meta.region_bits);
  const bool is_marked =
      region < VacantRegions::kCount && metapage[VacantRegions::kOffset + region] != 0;
  return is_marked ? region : VacantRegions::kCount;
}

}  // namespace

VacantRegions::VacantRegions(Pages& pages) {
  const PageLock page(pages, kMetaBlock, Access::kRead);
  const Metapage meta = Metapage::checked(page.bytes());
  if (meta.vacant_regions == 0) return;
  region_ids_ = ids_per_region(meta.shape, meta.region_bits);
  states_.resize(kCount);
  std::memcpy(states_.data(), page.bytes() + kOffset, kCount);
}

uint16_t VacantRegions::bits_for(const Shape& shape, Id limit) {
  uint16_t bits = kLeastBits;
  while (ids_per_region(shape, bits) * kCount < limit) ++bits;
  return bits;
}

Id VacantRegions::skip(Id id, Id limit) const {
  while (id < limit && state_of(id) != State::kInUse) {
    id = std::min<uint64_t>((id / region_ids_ + 1) * region_ids_, limit);
  }
  return id;
}

void VacantRegions::mark(Pages& pages, uint16_t bits, size_t region, State state) {
  PageLocks locks(pages);
  Metapage meta = Metapage::checked(locks.add(kMetaBlock));
  if (std::exchange(meta.region_bits, bits) != bits || meta.vacant_regions == 0) {
    meta.vacant_regions = 0;
    locks.stage_value(kMetaBlock, kOffset, std::array<State, kCount>{});
  }
  stage_state(locks, meta, region, state);
  locks.commit();
}

void VacantRegions::occupy(Pages& pages, Id id) {
  if (marked_region_of(PageLock(pages, kMetaBlock, Access::kRead).bytes(), id) == kCount) return;
  PageLocks locks(pages);
  const uint8_t* page = locks.add(kMetaBlock);
  if (const size_t region = marked_region_of(page, id); region != kCount) {
    stage_state(locks, Metapage::checked(page), region, State::kInUse);
  }
  locks.commit();
}

}  // namespace pgdisk
