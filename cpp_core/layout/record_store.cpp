#include "layout/record_store.h"

#include <array>
#include <cmath>

namespace pgdisk {

RecordStore::RecordStore(Pages& pages, const Metapage& meta, Codec& codec, uint32_t first_block)
    : pages_(pages),
      codec_(codec),
      shape_(meta.shape),
      geometry_(shape_, first_block),
      supply_(pages, geometry_),
      trusted_limit_(geometry_.id_limit(meta.known_blocks)),
      scratch_(shape_),
      blank_(shape_) {
  if (meta.has_row_table()) row_table_.emplace(pages, supply_, codec, meta.row_root);
  if (shape_.has_keys()) directory_.emplace(pages, supply_, meta.directory_root);
}

Id RecordStore::id_limit() {
  known_blocks_ = pages_.block_count();
  return known_limit_ = geometry_.id_limit(known_blocks_);
}

bool RecordStore::block_exists(uint32_t block) {
  if (block >= known_blocks_) id_limit();
  return block < known_blocks_;
}

// The caller may hold the record's page, so this must not wait for a map page to find it. The
// block named under update combining is therefore the one that maps the record.
void RecordStore::fail(Id id, const std::string& what) {
  throw Damage(geometry_.has_map() ? geometry_.map_block(id) : geometry_.block_of(id),
               "record " + std::to_string(id) + " " + what);
}

// The caller may hold pages. Nobody who holds one of those read here waits for another.
bool RecordStore::reload(size_t centre) {
  const Metapage meta = Metapage::read(pages_);
  if (centre == 0 || centre > meta.later_centres + size_t{1} || meta.shape != shape_) return false;
  codec_.load_centres(pages_, meta);
  return true;
}

Record RecordStore::checked(const uint8_t* page, Slot slot, Id id) {
  if (is_set_apart(page)) return blank();
  const Record record(page + geometry_.offset_of(slot), shape_);
  const RecordHeader& header = record.header();
  const char* fault = nullptr;
  if (header.kind == Kind::kFree) {
    if (load_unaligned<uint64_t>(record.bytes()) != 0) fault = "is free but not blank";
  } else if (!learn_centre(header.centre)) {
    fault = "has an unknown centre";
  } else if (header.kind > Kind::kReserved) {
    fault = "is of an unknown kind";
  } else if (header.id != id) {
    fault = "has the wrong id";
  } else if (header.degree > shape_.max_degree || header.learned_degree > header.degree) {
    fault = "has too many edges";
  } else if (!std::isfinite(header.scale + header.centre_weight + header.error +
                            header.squared_norm)) {
    fault = "has an invalid vector";
  }
  if (fault != nullptr) {
    throw Damage(geometry_.block_of(slot), "record " + std::to_string(id) + " " + fault);
  }
  return record;
}

void RecordStore::prefetch(std::span<const Id> ids, bool* missed) {
  std::array<uint32_t, CORE_MAX_BEAM_WIDTH> blocks;
  for (size_t i = 0; i < ids.size(); ++i) blocks.at(i) = block_of(ids[i]);
  pages_.prefetch({blocks.data(), ids.size()}, missed);
}

void RecordStore::prefetch(std::span<const Id> ids) {
  std::array<bool, CORE_MAX_BEAM_WIDTH> missed;
  if (!ids.empty()) prefetch(ids.first(std::min(ids.size(), missed.size())), missed.data());
}

bool RecordStore::edit(Id id, Edit change) {
  bool changed = false;
  edit({&id, 1}, [&](MutableRecord record) { return changed = change(record); });
  return changed;
}

void RecordStore::edit_many(std::span<const Id> ids, Edit change) {
  while (!ids.empty()) {
    const std::span<const Id> part = ids.first(std::min<size_t>(ids.size(), CORE_MAX_BEAM_WIDTH));
    pages_.yield();
    for (const Id id : part) touch_vector(id);
    prefetch(part);
    edit(part, change);
    ids = ids.subspan(part.size());
  }
}

bool RecordStore::add_row(Id id, CoreRow row) {
  if (row_table_) {
    const Record record = scratch_.assign(read(id).record);
    const size_t position = record.find_row(0);
    if (position == record.row_capacity()) return false;
    const RowTable::Place place{row, id, record, position};
    row_table_->put({&place, 1});
  }
  return edit(id, [&](MutableRecord record) { return record.add_row(row); });
}

void RecordStore::announce(std::span<const MutableRecord> images, std::span<const Id> ids) {
  if (!row_table_) return;
  VacantRegions::occupy(pages_, ids.front());
  std::vector<RowTable::Place> places;
  for (size_t i = 0; i < ids.size(); ++i) {
    for (size_t position = 0, end = images[i].row_capacity(); position < end; ++position) {
      const CoreRow row = images[i].row(position);
      if (row != 0) places.push_back({row, ids[i], images[i], position});
    }
  }
  row_table_->put(places);
}

// Whoever holds a page that is set apart must not go on to wait for one of records.
bool RecordStore::lock_target(PageLocks& locks, uint32_t target, uint32_t other) {
  if (other < target) locks.add(other);
  if (is_set_apart(locks.add(target))) return false;
  locks.add(other);
  return true;
}

uint32_t RecordStore::extend() {
  const uint32_t block = supply_.extend();
  known_blocks_ = block + 1;
  return block;
}

bool RecordStore::is_plausible_hint(uint32_t block) {
  if (block >= geometry_.first_block() && block < geometry_.max_blocks() && block_exists(block)) {
    return true;
  }
  pages_.note_room(block, false);
  return false;
}

void RecordStore::note_room_once(uint32_t block) {
  if (std::exchange(last_noted_, block) != block) pages_.note_room(block, true);
}

void RecordStore::stage(PageLocks& locks, Record record, Slot slot) const {
  locks.stage(geometry_.block_of(slot), geometry_.offset_of(slot),
              {record.bytes(), shape_.slot_bytes});
}

Sweep::Sweep(RecordStore& store, VacantRegions vacant)
    : store_(store),
      vacant_(std::move(vacant)),
      limit_(store.id_limit()),
      records_(store.geometry().slots_per_page() * size_t{store.shape().slot_bytes} +
               simd::kCodeOverread) {}

bool Sweep::next() {
  do {
    first_ = vacant_.skip(first_ + size_, limit_);
    size_ = std::min(store_.geometry().slots_per_page(), limit_ - first_);
    if (size_ == 0) return false;
    store_.pages().yield();
    if (first_ >= prefetched_) read_ahead();
  } while (!store_.copy_run(first_, size_, records_.data()));
  return true;
}

void Sweep::read_ahead() {
  constexpr size_t kWidth = 32;
  const uint32_t step = store_.geometry().has_map() ? 1 : store_.geometry().slots_per_page();
  std::array<uint32_t, kWidth> blocks;
  size_t count = 0;
  for (prefetched_ = first_; count < kWidth && prefetched_ < limit_;
       prefetched_ = vacant_.skip(prefetched_ + step, limit_)) {
    const uint32_t block = store_.block_of(prefetched_);
    if (count == 0 || block != blocks[count - 1]) blocks[count++] = block;
  }
  std::array<bool, kWidth> missed;
  store_.pages().prefetch({blocks.data(), count}, missed.data());
}

}  // namespace pgdisk
