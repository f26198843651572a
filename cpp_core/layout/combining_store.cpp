// OdinANN's update combining: the records that an insert changes move to one or two pages.
//
// A slot is in use only while the map points at it, so leaving one dirties nothing. A record is
// reached only through its map page, which stays locked until the record's page is: that lock
// keeps it from moving. An abandoned slot stays so until it is filled, which advances its page's
// generation; a survey of a page's free slots therefore holds while the generation does.
#include <algorithm>
#include <functional>
#include <vector>

#include "layout/record_store.h"

namespace pgdisk {
namespace {

uint32_t generation_of(const uint8_t* page) {
  return load_unaligned<uint32_t>(page + kPageGenerationOffset);
}

struct FreeSlots {
  uint32_t block;
  uint32_t generation;
  std::vector<Slot> free;
};

class CombiningStore final : public RecordStore {
 public:
  using RecordStore::RecordStore;

  LockedRecord read(Id id) override {
    const PageLock map(pages(), geometry().map_block(id), Access::kRead);
    const Slot slot = entry(map.bytes(), id);
    if (slot == kUnmapped) return {PageLock(), blank()};
    PageLock page(pages(), geometry().block_of(slot), Access::kRead);
    const Record record = checked(page.bytes(), slot, id);
    return {std::move(page), record};
  }

  uint32_t block_of(Id id) override {
    const Slot slot = locate(id);
    return slot == kUnmapped ? geometry().map_block(id) : geometry().block_of(slot);
  }

  bool copy_run(Id first, size_t count, uint8_t* records) override {
    for (size_t i = 0; i < count; ++i) {
      std::memcpy(records + i * shape().slot_bytes, read(first + i)->bytes(), shape().slot_bytes);
    }
    return true;
  }

  void edit(std::span<const Id> ids, Edit change) override {
    for (const Id id : ids) edit_one(id, change, nullptr);
  }

  void edit_neighbors(std::span<const Id> ids, Edit change) override {
    // A page with one free slot saves nothing, unless it is dirty already.
    for (const Id id : ids) {
      if (!targets_.empty() && targets_.back().free.empty()) {
        targets_.pop_back();
        if (!targets_.empty() && targets_.back().free.size() < 2) targets_.clear();
      }
      edit_one(id, change, targets_.empty() ? nullptr : &targets_.back());
    }
  }

  Id create(MutableRecord image, std::span<const Id> near, Id anchor, Link link) override {
    for (;; pages().yield()) {
      const Id id = find_free_id();
      announce(image, id);
      choose_targets(id, near);
      FreeSlots& target = targets_.back();
      if (anchor == kNoId) {
        if (!link(image, id)) return kNoId;
        if (try_to_store(image, id, target)) return id;
        continue;
      }

      PageLocks locks(pages());
      locks.add_both(geometry().map_block(id), geometry().map_block(anchor));
      const Slot anchor_slot = entry(locks[geometry().map_block(anchor)], anchor);
      if (anchor_slot == kUnmapped) return kNoId;
      if (entry(locks[geometry().map_block(id)], id) != kUnmapped) continue;
      const uint32_t anchor_block = geometry().block_of(anchor_slot);
      const MutableRecord linked = copy_of(anchor, anchor_slot);
      const bool anchor_moves = anchor_block != target.block && target.free.size() >= 2;
      if (!lock_target(locks, target.block, anchor_moves ? target.block : anchor_block) ||
          generation_of(locks[target.block]) != target.generation) {
        continue;
      }

      if (!link(linked, id)) return kNoId;
      if (anchor_moves) {
        fill(locks, target, linked);
      } else {
        stage(locks, linked, anchor_slot);
      }
      image.header().id = id;
      fill(locks, target, image);
      locks.commit();
      return id;
    }
  }

  void note_free(Id id) override { note_room_once(geometry().map_block(id)); }

 private:
  Slot entry(const uint8_t* map, Id id) {
    const Slot slot = Geometry::mapped_slot(map, id);
    if (slot != kUnmapped && !block_exists(geometry().block_of(slot))) {
      fail(id, "is mapped past the end");
    }
    return slot;
  }

  Slot locate(Id id) {
    return entry(PageLock(pages(), geometry().map_block(id), Access::kRead).bytes(), id);
  }

  // With its map page locked, which all its writers need: so the copy stays current.
  MutableRecord copy_of(Id id, Slot slot) {
    const PageLock page(pages(), geometry().block_of(slot), Access::kRead);
    return scratch().assign(checked(page.bytes(), slot, id));
  }

  void stage_entry(PageLocks& locks, Id id, Slot slot) {
    locks.stage_value(geometry().map_block(id), Geometry::map_offset(id),
                      Geometry::entry_for(slot));
  }

  void fill(PageLocks& locks, FreeSlots& target, Record record) {
    const Slot slot = target.free.back();
    target.free.pop_back();
    stage(locks, record, slot);
    locks.stage_value(target.block, kPageGenerationOffset, ++target.generation);
    stage_entry(locks, record.id(), slot);
  }

  bool try_to_store(MutableRecord image, Id id, FreeSlots& target) {
    PageLocks locks(pages());
    if (entry(locks.add(geometry().map_block(id)), id) != kUnmapped ||
        generation_of(locks.add(target.block)) != target.generation) {
      return false;
    }
    image.header().id = id;
    fill(locks, target, image);
    locks.commit();
    return true;
  }

  // Moves the changed record to `target` if there is one, and otherwise rewrites it where it is.
  void edit_one(Id id, Edit change, FreeSlots* target) {
    PageLocks locks(pages());
    const Slot slot = entry(locks.add(geometry().map_block(id)), id);
    if (slot == kUnmapped) return;
    const uint32_t block = geometry().block_of(slot);
    const MutableRecord record = copy_of(id, slot);
    if (!change(record)) return;

    if (record.kind() == Kind::kFree) {
      stage_entry(locks, id, kUnmapped);
      return locks.commit();
    }
    if (target != nullptr && target->block != block) {
      if (generation_of(locks.add(target->block)) == target->generation) {
        fill(locks, *target, record);
        return locks.commit();
      }
      target->free.clear();
      locks.release_last();
    }
    locks.add(block);
    stage(locks, record, slot);
    locks.commit();
  }

  Id free_id_in_group(uint32_t block) {
    const Id first = geometry().first_id_of_group(block);
    const PageLock map(pages(), geometry().map_block(first), Access::kRead);
    for (Id id = first; id < first + Geometry::kIdsPerMap; ++id) {
      if (Geometry::mapped_slot(map.bytes(), id) == kUnmapped) return id;
    }
    return kNoId;
  }

  Id find_free_id() {
    for (uint32_t block = 0; (block = pages().find_room()) != CORE_NO_BLOCK;) {
      if (!is_plausible_hint(block)) continue;
      if (const Id id = free_id_in_group(block); id != kNoId) return id;
      pages().note_room(block, false);
    }
    for (uint32_t block = pages().block_count() - 1;; block = extend()) {
      if (const Id id = free_id_in_group(block); id != kNoId) {
        pages().note_room(geometry().map_block(id), true);
        return id;
      }
    }
  }

  FreeSlots find_free_slots(uint32_t block) {
    FreeSlots result{block, 0, {}};
    const Slot first = geometry().first_slot(block);
    std::vector<Id> occupants;
    {
      const PageLock page(pages(), block, Access::kRead);
      if (is_set_apart(page.bytes())) return result;
      result.generation = generation_of(page.bytes());
      for (Slot slot = first; slot < first + geometry().slots_per_page(); ++slot) {
        const Record record(page.bytes() + geometry().offset_of(slot), shape());
        occupants.push_back(record.kind() == Kind::kFree ? kNoId : record.id());
      }
    }
    for (size_t i = occupants.size(); i-- > 0;) {
      const Id id = occupants[i];
      if (id != kNoId && !block_exists(geometry().map_block(id))) {
        throw Damage(block, "a record has the wrong id");
      }
      if (id == kNoId || locate(id) != first + i) result.free.push_back(first + i);
    }
    return result;
  }

  // OdinANN's three rules, emptiest page first: the new id's home page, which is empty when the
  // file has just grown to hold it; the pages that the search read; and failing those, others.
  void choose_targets(Id id, std::span<const Id> near) {
    constexpr size_t kNearPagesSurveyed = 16;
    constexpr uint32_t kOtherPagesSurveyed = 64;
    const uint32_t home = geometry().block_of(geometry().home_slot(id));
    while (!block_exists(home)) extend();

    targets_.clear();
    const auto consider = [&](uint32_t block) {
      if (geometry().is_map(block) || std::ranges::contains(targets_, block, &FreeSlots::block)) {
        return;
      }
      if (FreeSlots found = find_free_slots(block); !found.free.empty())
        targets_.push_back(std::move(found));
    };
    consider(home);
    for (const Id neighbor : near.first(std::min(near.size(), kNearPagesSurveyed))) {
      consider(block_of(neighbor));
    }
    const uint32_t span = known_blocks() - geometry().first_block();
    for (uint32_t step = 1; targets_.empty(); ++step) {
      const uint64_t scattered = (uint64_t{id} + step) * 2654435761U;
      consider(step <= kOtherPagesSurveyed ? geometry().first_block() + scattered % span
                                           : extend());
    }
    std::ranges::sort(targets_, {}, [](const FreeSlots& page) { return page.free.size(); });
  }

  std::vector<FreeSlots> targets_;  // the one being filled is last
};

}  // namespace

std::unique_ptr<RecordStore> make_combining_store(Pages& pages, const Metapage& meta, Codec& codec,
                                                  uint32_t first_block) {
  return std::make_unique<CombiningStore>(pages, meta, codec, first_block);
}

}  // namespace pgdisk
