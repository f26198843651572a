#include "merge/reservations.h"

#include <algorithm>

namespace pgdisk {

Reservations::Reservations(Index& index, uint64_t most_records)
    : index_(index), buffers_(index.shape().slots_per_page(), RecordBuffer(index.shape())) {
  uint32_t number = 0;
  Metapage::edit(index.pages(), [&](Metapage& meta) {
    number = ++meta.merges;
    counted_as_dead_ = std::min<uint64_t>(most_records, UINT32_MAX - meta.dead_records);
    meta.dead_records += counted_as_dead_;
  });
  for (RecordBuffer& buffer : buffers_) {
    images_.emplace_back(buffer.reset(Kind::kReserved)).set_merge_number(number);
  }
}

Id Reservations::take() {
  if (spare_.empty()) {
    index_.pages().yield();
    const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
    size_t count = index_.store().batch_writes()->create_many(
        images_, [](PageLocks&, size_t) { return true; });
    while (count-- > 0) spare_.push_back(images_[count].id());
  }
  ++taken_;
  const Id id = spare_.back();
  spare_.pop_back();
  return id;
}

void Reservations::release_spare() {
  if (spare_.empty()) return;
  std::ranges::reverse(spare_);
  index_.store().edit(spare_, [](MutableRecord record) {
    record.release();
    return true;
  });
  index_.store().note_free(spare_.front());
  spare_.clear();
}

void Reservations::count_as_live() {
  const uint32_t blocks = index_.pages().block_count();
  Metapage::edit(index_.pages(), [&](Metapage& meta) {
    meta.dead_records -= std::min(meta.dead_records, counted_as_dead_);
    meta.live_records += std::min(taken_, UINT32_MAX - meta.live_records);
    meta.known_blocks = std::max(meta.known_blocks, blocks);
  });
  index_.refresh();
}

}  // namespace pgdisk
