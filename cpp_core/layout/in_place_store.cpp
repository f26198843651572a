// Records that never move: an id is a slot.
#include "layout/record_store.h"
#include "simd/touch.h"

namespace pgdisk {
namespace {

class InPlaceStore final : public RecordStore {
 public:
  using RecordStore::RecordStore;

  LockedRecord read(Id id) override {
    PageLock page(pages(), block_of(id), Access::kRead);
    const Record record = checked(page.bytes(), id, id);
    return {std::move(page), record};
  }

  uint32_t block_of(Id id) override { return geometry().block_of(id); }

  void touch(Id id) override {
    const uint8_t* page = pages().last_address(block_of(id));
    if (page != nullptr) simd::touch(page + geometry().offset_of(id), shape().record_bytes());
  }

  void for_each_mate(const LockedRecord& locked, FunctionRef<void(Record)> use) override {
    const Id first = geometry().first_slot(locked.page.block());
    for (Id id = first; id < first + geometry().slots_per_page(); ++id) {
      const Record mate = checked(locked.page.bytes(), id, id);
      if (mate.is_live_node() && id != locked->id()) use(mate);
    }
  }

  void copy_run(Id first, size_t count, uint8_t* records) override {
    const PageLock page(pages(), block_of(first), Access::kRead);
    std::memcpy(records, page.bytes() + kPageBodyOffset, count * shape().slot_bytes);
    for (Id id = first; id < first + count; ++id) checked(page.bytes(), id, id);
  }

  void edit(std::span<const Id> ids, Edit change) override {
    while (!ids.empty()) {
      size_t count = 1;
      while (count < ids.size() && block_of(ids[count]) == block_of(ids[0])) ++count;
      edit_page(ids.first(count), change);
      ids = ids.subspan(count);
    }
  }

  Id create(MutableRecord image, std::span<const Id> near, Id anchor, Link link) override {
    for (;;) {
      const uint32_t block = choose_block(near);
      {
        PageLocks locks(pages());
        locks.add_both(block, block_of(anchor));
        if (const Id id = free_slot(locks[block], block); id != kNoId) {
          const MutableRecord linked =
              scratch().assign(checked(locks[block_of(anchor)], anchor, anchor));
          if (!link(linked, id)) return kNoId;
          image.header().id = id;
          stage(locks, linked, anchor);
          stage(locks, image, id);
          locks.commit();
          return id;
        }
      }
      pages().note_room(block, false);
      pages().yield();
    }
  }

  void note_free(Id id) override { note_room_once(block_of(id)); }

 private:
  void edit_page(std::span<const Id> ids, Edit change) {
    PageLocks locks(pages());
    const uint8_t* page = locks.add(block_of(ids[0]));
    for (const Id id : ids) {
      const Record stored = checked(page, id, id);
      if (stored.kind() == Kind::kFree) continue;
      if (const MutableRecord copy = scratch().assign(stored); change(copy)) stage(locks, copy, id);
    }
    locks.commit();
  }

  Id free_slot(const uint8_t* page, uint32_t block) const {
    const Id first = geometry().first_slot(block);
    for (Id id = first; id < first + geometry().slots_per_page(); ++id) {
      if (checked(page, id, id).kind() == Kind::kFree) return id;
    }
    return kNoId;
  }

  // A neighbour's page is about to be written anyway, and later searches read both at once.
  uint32_t choose_block(std::span<const Id>& near) {
    constexpr size_t kNearPagesTried = 6;
    near = near.first(std::min(near.size(), kNearPagesTried));
    for (; !near.empty(); near = near.subspan(1)) {
      const PageLock page(pages(), block_of(near[0]), Access::kRead);
      if (free_slot(page.bytes(), page.block()) != kNoId) return page.block();
    }
    for (uint32_t block = 0; (block = pages().find_room()) != CORE_NO_BLOCK;) {
      if (is_plausible_hint(block)) return block;
    }
    const uint32_t block = extend();
    if (geometry().slots_per_page() > 1) pages().note_room(block, true);
    return block;
  }
};

}  // namespace

std::unique_ptr<RecordStore> make_in_place_store(Pages& pages, const Shape& shape,
                                                 uint32_t first_block, uint32_t known_blocks) {
  return std::make_unique<InPlaceStore>(pages, shape, first_block, known_blocks);
}

}  // namespace pgdisk
