#include "update/backlog_writer.h"

#include <algorithm>

#include "base/random.h"
#include "update/centre_upkeep.h"

namespace pgdisk {
namespace {

constexpr size_t kMostRecentVectors = 16384;
// Rows are stored, and leave the backlog, so many at a time.
constexpr size_t kRowsPerStep = 32;

}  // namespace

BacklogWriter::BacklogWriter(Index& index) : index_(index), backlog_(index) {
  backlog_.for_newest_page([&](std::span<const Backlog::Entry> entries) {
    for (const Backlog::Entry& entry : entries) note_vector(entry.key, entry.code);
  });
}

// False if it is probably among the recent ones. A code's header depends on every value.
bool BacklogWriter::note_vector(CoreKey key, const uint8_t* code) {
  if (recent_vectors_.size() == kMostRecentVectors) recent_vectors_.clear();
  return recent_vectors_.insert(
      static_cast<uint32_t>(hash_bytes({code, sizeof(RowCodeHeader)}, key)));
}

bool BacklogWriter::add(CoreRow row, CoreKey key, const void* vector) {
  const Codec& codec = index_.codec();
  if (codec.space().map(vector, Role::kRow, point_) != Placement::kInGraph) return false;

  images_.resize(count_ * index_.shape().slot_bytes);
  images_.resize((count_ + 1) * index_.shape().slot_bytes);
  codes_.resize((count_ + 1) * codec.row_code().bytes());
  scratch_.resize(codec.dims());
  const MutableRecord record = image(count_);
  record.initialize(Kind::kUnlinked);
  codec.store(point_.data(), record, scratch_.data());
  record.set_key(key);
  record.add_row(row);
  codec.encode_row(record, scratch_, code(count_));
  if (!note_vector(key, code(count_))) return false;

  if (++count_ == kRowsPerStep) flush();
  consider_new_centre(index_, row, point_.data(), false);
  return true;
}

void BacklogWriter::flush() {
  for (size_t stored = 0; stored < count_; index_.pages().yield()) stored += store_some(stored);
  count_ = 0;
}

// Returns how many, which may be none if another writer was quicker.
size_t BacklogWriter::store_some(size_t first) {
  const size_t room = backlog_.prepare_page();
  if (room == 0) {
    // So many writers have seen room at once that no page is left.
    Inserter inserter(index_, 1);
    link_backlog(index_, inserter, kRowsPerStep);
    return 0;
  }

  // Records of several keys may belong on different pages.
  std::vector<MutableRecord> images;
  for (size_t i = first; i < std::min(count_, first + room) && image(i).key() == image(first).key();
       ++i) {
    images.push_back(image(i));
  }
  const WriterLock lock(index_.pages(), CORE_WRITERS_SHARED);
  return index_.store().batch_writes()->create_many(images, [&](PageLocks& locks, size_t count) {
    std::vector<Backlog::Entry> entries(count);
    for (size_t i = 0; i < count; ++i) {
      entries[i] = {images[i].id(), images[i].key(), code(first + i)};
    }
    return backlog_.append(locks, entries);
  });
}

void link_backlog(Index& index, Inserter& inserter, size_t most_rows) {
  Backlog backlog(index);
  for (size_t linked = 0; linked < most_rows;) {
    const std::optional<Backlog::Run> run =
        backlog.oldest(std::min(most_rows - linked, kRowsPerStep));
    if (!run) return;
    for (const Id id : run->ids) {
      index.pages().yield();
      inserter.link(id);
    }
    backlog.retire(*run);
    linked += std::max<size_t>(run->ids.size(), 1);
  }
}

}  // namespace pgdisk
