// Records that never move: an id is a slot.
#include "layout/record_store.h"
#include "simd/touch.h"

namespace pgdisk {
namespace {

class InPlaceStore final : public RecordStore, BatchWrites {
 public:
  using RecordStore::RecordStore;

  LockedRecord read(Id id) override {
    PageLock page(pages(), block_of(id), Access::kRead);
    const Record record = checked(page.bytes(), id, id);
    return {std::move(page), record};
  }

  uint32_t block_of(Id id) override { return geometry().block_of(id); }

  void touch_bytes(Id id, size_t count) override {
    const uint8_t* page = pages().last_address(block_of(id));
    if (page == nullptr) return;
    simd::touch(page + kPageKindOffset, 1);
    simd::touch(page + geometry().offset_of(id), count);
  }

  void for_each_mate(const LockedRecord& locked, FunctionRef<void(Record)> use) override {
    const Id first = geometry().first_slot(locked.page.block());
    for (Id id = first; id < first + geometry().slots_per_page(); ++id) {
      const Record mate = checked(locked.page.bytes(), id, id);
      if (mate.is_live_node() && id != locked->id()) use(mate);
    }
  }

  bool copy_run(Id first, size_t count, uint8_t* records) override {
    const PageLock page(pages(), block_of(first), Access::kRead);
    if (is_set_apart(page.bytes())) return false;
    std::memcpy(records, page.bytes() + kPageBodyOffset, count * shape().slot_bytes);
    for (Id id = first; id < first + count; ++id) checked(page.bytes(), id, id);
    return true;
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
    for (;; pages().yield()) {
      const Id id = choose_id(image.key(), near);
      announce(image, id);
      if (anchor == kNoId && !link(image, id)) return kNoId;
      PageLocks locks(pages());
      if (!lock_target(locks, block_of(id), block_of(anchor == kNoId ? id : anchor)) ||
          checked(locks[block_of(id)], id, id).kind() != Kind::kFree) {
        continue;
      }
      if (anchor != kNoId) {
        const MutableRecord linked =
            scratch().assign(checked(locks[block_of(anchor)], anchor, anchor));
        if (!link(linked, id)) return kNoId;
        stage(locks, linked, anchor);
      }
      image.header().id = id;
      stage(locks, image, id);
      locks.commit();
      return id;
    }
  }

  void note_free(Id id) override { note_room_once(block_of(id)); }

  BatchWrites* batch_writes() override { return row_table() != nullptr ? this : nullptr; }

 private:
  size_t create_many(std::span<const MutableRecord> images, Also also) override {
    for (;; pages().yield()) {
      std::span<const Id> near;
      const uint32_t block = block_of(
          images.front().has_vector() ? choose_id(images.front().key(), near) : choose_any_id());
      const std::vector<Id> ids = free_slots(block, images.size());
      if (ids.empty()) continue;
      announce(images, ids);

      PageLocks locks(pages());
      const uint8_t* page = locks.add(block);
      const auto is_free = [&](Id id) { return checked(page, id, id).kind() == Kind::kFree; };
      if (is_set_apart(page) || !std::ranges::all_of(ids, is_free)) continue;
      for (size_t i = 0; i < ids.size(); ++i) images[i].header().id = ids[i];
      if (!also(locks, ids.size())) return 0;
      for (size_t i = 0; i < ids.size(); ++i) {
        stage(locks, images[i], ids[i]);
        // A page's first change is logged as an image, up to its last byte in use. Reservations are
        // mostly zeros, so one of them makes that image short.
        if (i == 0 && !images[i].has_vector()) locks.commit();
      }
      locks.commit();
      return ids.size();
    }
  }

  bool replace(std::span<const Record> images, Id anchor,
               FunctionRef<bool(MutableRecord)> link) override {
    const uint32_t block = block_of(images.front().id());
    PageLocks locks(pages());
    locks.add_both(block, anchor == kNoId ? block : block_of(anchor));
    for (const Record image : images) {
      const Record stored = checked(locks[block], image.id(), image.id());
      if (stored.kind() != Kind::kReserved && !is_unlinked_form_of(image, stored)) return false;
    }
    if (anchor != kNoId) {
      const MutableRecord linked =
          scratch().assign(checked(locks[block_of(anchor)], anchor, anchor));
      if (!link(linked)) return false;
      stage(locks, linked, anchor);
    }
    for (const Record image : images) stage(locks, image, image.id());
    locks.commit();
    return true;
  }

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

  std::vector<Id> free_slots(uint32_t block, size_t most) {
    std::vector<Id> ids;
    const PageLock page(pages(), block, Access::kRead);
    if (is_set_apart(page.bytes())) return ids;
    const Id first = geometry().first_slot(block);
    for (Id id = first; id < first + geometry().slots_per_page() && ids.size() < most; ++id) {
      if (checked(page.bytes(), id, id).kind() == Kind::kFree) ids.push_back(id);
    }
    return ids;
  }

  Id free_slot(uint32_t block) {
    const std::vector<Id> ids = free_slots(block, 1);
    return ids.empty() ? kNoId : ids.front();
  }

  // A neighbour's page is about to be written anyway, and later searches read both at once.
  Id choose_id(CoreKey key, std::span<const Id>& near) {
    constexpr size_t kNearPagesTried = 6;
    near = near.first(std::min(near.size(), kNearPagesTried));
    for (; !near.empty(); near = near.subspan(1)) {
      if (const Id id = free_slot(block_of(near[0])); id != kNoId) return id;
    }
    return directory() != nullptr ? choose_id_in_key(key) : choose_any_id();
  }

  // A key fills pages of its own once a half-empty one is small beside those that it has.
  Id choose_id_in_key(CoreKey key) {
    constexpr size_t kLeastPagesOfKey = 8;
    const GraphRoot root = directory()->find(key);
    if (root.has(Part::kPage) && is_plausible_hint(root[Part::kPage])) {
      if (const Id id = free_slot(root[Part::kPage]); id != kNoId) return id;
    }
    const Id id = choose_any_id();
    const size_t slots = geometry().slots_per_page();
    if (slots > 1 && root.has(Part::kNodes) && root[Part::kNodes] >= kLeastPagesOfKey * slots) {
      directory()->set(key, Part::kPage, block_of(id));
      pages().note_room(block_of(id), false);
    }
    return id;
  }

  // Whether the key of the record before this free slot is filling the page.
  bool is_kept_for_a_key(Id free) {
    if (directory() == nullptr || free == geometry().first_slot(block_of(free))) return false;
    const CoreKey key = read(free - 1)->key();
    return directory()->find(key)[Part::kPage] == block_of(free);
  }

  Id choose_any_id() {
    for (uint32_t block = 0; (block = pages().find_room()) != CORE_NO_BLOCK; pages().yield()) {
      if (!is_plausible_hint(block)) continue;
      if (const Id id = free_slot(block); id != kNoId && !is_kept_for_a_key(id)) return id;
      pages().note_room(block, false);
    }
    const uint32_t block = extend();
    if (geometry().slots_per_page() > 1) pages().note_room(block, true);
    return geometry().first_slot(block);
  }
};

}  // namespace

std::unique_ptr<RecordStore> make_in_place_store(Pages& pages, const Metapage& meta, Codec& codec,
                                                 uint32_t first_block) {
  return std::make_unique<InPlaceStore>(pages, meta, codec, first_block);
}

}  // namespace pgdisk
