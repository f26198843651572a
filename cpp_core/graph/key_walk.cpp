#include "graph/key_walk.h"

#include <bit>

namespace pgdisk {
namespace {

constexpr uint64_t kStepsBetweenYields = 64;

class Walk {
 public:
  Walk(RecordStore& store, FunctionRef<void(Record)> use)
      : store_(store), use_(use), buffer_(store.shape()) {}

  void follow(CoreKey key, Id first, Kind kind) {
    const MutableRecord copy = buffer_.record();
    const size_t bytes =
        kind == Kind::kNode ? copy.shape().edges_offset() : copy.shape().slot_bytes;
    const auto take = [&](Record record) {
      std::memcpy(copy.mutable_bytes(), record.bytes(), bytes);
      copy.header().degree = 0;
    };
    LinkCursor cursor(store_, key, first, kind);
    while (cursor.next(take)) {
      use_(copy);
      if (const Id copies = copy.header().next; kind == Kind::kNode && copies != kNoId) {
        store_.check_reference(copies, copy.id());
        follow(key, copies, Kind::kCopies);
      }
    }
    if (cursor.stray() != kNoId) stray = cursor.stray();
  }

  Id stray = kNoId;

 private:
  RecordStore& store_;
  FunctionRef<void(Record)> use_;
  RecordBuffer buffer_;
};

}  // namespace

// To come back to any record is to have gone all the way round. The first one may have left the
// ring, so a landmark is also kept, at ever longer intervals (Brent's method).
bool LinkCursor::next(FunctionRef<void(Record)> use) {
  const bool is_ring = kind_ == Kind::kNode;
  const Kind dead = is_ring ? Kind::kTombstone : Kind::kDeadList;
  while (id_ != kNoId && id_ != first_living_ && id_ != landmark_) {
    if (std::has_single_bit(++steps_)) landmark_ = id_;
    if (steps_ % kStepsBetweenYields == 0) store_.pages().yield();
    const LockedRecord locked = store_.read(id_);
    if ((locked->kind() != kind_ && locked->kind() != dead) || locked->key() != key_) {
      if (first_living_ != kNoId) stray_ = id_;
      break;
    }
    id_ = is_ring ? locked->header().successor : locked->header().next;
    if (id_ != kNoId) store_.check_reference(id_, locked->id());
    if (locked->is_dead()) continue;
    if (first_living_ == kNoId) first_living_ = locked->id();
    use(locked.record);
    return true;
  }
  id_ = kNoId;
  return false;
}

Id first_living(RecordStore& store, const GraphRoot& root, Part link) {
  Id found = kNoId;
  LinkCursor(store, root, link).next([&](Record record) { found = record.id(); });
  return found;
}

// VACUUM counts a round on the metapage when nothing leads to the dead records any more, and only
// then frees them. So a walk that begins and ends with the same count has met no freed slot.
void for_each_linked_record(Index& index, Graphs graphs, std::span<const Part> links,
                            FunctionRef<void(Record)> use) {
  uint32_t rounds = index.meta().freeing_rounds;
  for (bool is_repeat = false;; is_repeat = true) {
    Walk walk(index.store(), use);
    for (const GraphRoot& known : graphs) {
      index.pages().yield();
      const GraphRoot root = is_repeat ? index.find_root(known.key()) : known;
      for (const Part link : links) walk.follow(root.key(), root[link], kind_in(link));
    }
    const uint32_t now = Metapage::read(index.pages()).freeing_rounds;
    if (std::exchange(rounds, now) != now) continue;
    if (walk.stray != kNoId) index.store().fail(walk.stray, "is linked among another kind or key");
    return;
  }
}

}  // namespace pgdisk
