#include "merge/node_writer.h"

#include <algorithm>

#include "graph/links.h"

namespace pgdisk {
namespace {

bool has_edge_at(Record node, size_t i, Id target) {
  return i < node.degree() && node.target(i) == target;
}

bool has_edge(Record node, Id target) { return node.find_edge(target) < node.degree(); }

// Gives `stored` the edges that the revision added, in place of those that it dropped. Whatever
// others have changed since the record was read stays so. False if nothing changes.
bool apply(LinkedNodes::Revision revision, MutableRecord stored) {
  const auto [before, after] = revision;
  if (!stored.is_live_node()) return false;
  const auto is_dropped = [&](size_t i) {
    const Id target = stored.target(i);
    return !has_edge_at(after, i, target) && !stored.is_edge_pinned(i) &&
           has_edge(before, target) && !has_edge(after, target);
  };
  bool is_changed = false;
  size_t dropped = 0;
  for (size_t i = 0; i < after.degree(); ++i) {
    const Id target = after.target(i);
    if (has_edge_at(before, i, target) || has_edge(before, target) || has_edge(stored, target)) {
      continue;
    }
    while (dropped < stored.degree() && !is_dropped(dropped)) ++dropped;
    if (dropped == stored.shape().max_degree) break;
    stored.copy_edge(dropped++, after.edge(i));
    is_changed = true;
  }
  return is_changed;
}

}  // namespace

NodeWriter::NodeWriter(Index& index)
    : index_(index),
      run_(index.shape().slots_per_page(), RecordBuffer(index.shape())),
      last_(index.shape()),
      successor_(index.shape()),
      difference_(index.shape().dims),
      offsets_(index.shape().dims) {}

void NodeWriter::add(Record node, Id anchor) {
  RecordStore& store = index_.store();
  if (anchor != anchor_ ||
      (run_size_ > 0 && store.block_of(node.id()) != store.block_of(run_[0].record().id()))) {
    store_run();
  }
  if (std::exchange(anchor_, anchor) != anchor) predecessor_ = anchor;
  run_[run_size_++].assign(node);
}

void NodeWriter::store_run() {
  if (run_size_ == 0) return;
  do {
    index_.pages().yield();
  } while (!try_to_splice_run());
  predecessor_ = run_[run_size_ - 1].record().id();
  run_size_ = 0;
}

// One write stores the run and puts it on the ring. Its last node leads to the rest of the ring
// only until the next run comes between them. False if an insert has come there first.
bool NodeWriter::try_to_splice_run() {
  RecordStore& store = index_.store();
  const Id seen = store.read(predecessor_)->header().successor;
  const Id successor = skip_dead(store, predecessor_, seen, &RecordHeader::successor);
  if (successor == kNoId) store.fail(predecessor_, "is off the ring");
  const MutableRecord last = last_.assign(run_[run_size_ - 1].record());
  set_successor(last, successor_.assign(store.read(successor).record));

  std::vector<Record> images;
  for (size_t i = 0; i + 1 < run_size_; ++i) images.push_back(run_[i].record());
  images.push_back(last);
  bool has_moved = false;
  const bool is_stored =
      store.batch_writes()->replace(images, predecessor_, [&](MutableRecord node) {
        has_moved = node.header().successor != seen;
        if (has_moved || !node.is_live_node()) return false;
        set_successor(node, images.front());
        return true;
      });
  if (!is_stored && !has_moved)
    store.fail(last.id(), "or the node before it was changed during a merge");
  return is_stored;
}

// The edge takes the place of the one to the former successor, unless that was learned.
void NodeWriter::set_successor(MutableRecord node, Record successor) {
  const Id former = std::exchange(node.header().successor, successor.id());
  if (has_edge(node, successor.id())) return;
  size_t place = node.find_edge(former);
  if (place < node.learned_degree()) place = node.degree();
  place = std::min<size_t>(place, node.shape().max_degree - 1);

  const Codec& codec = index_.codec();
  codec.decode(successor, difference_.data());
  const float squared_length = codec.subtract(difference_.data(), node, difference_.data());
  offsets_.clear();
  codec.set_edge(node, place, successor.id(), offsets_.add(difference_.data(), squared_length),
                 successor.header().squared_norm);
}

void NodeWriter::read(std::span<MutableRecord> records) {
  RecordStore& store = index_.store();
  std::ranges::sort(records, {}, &Record::id);
  std::vector<Id> ids;
  for (; !records.empty(); records = records.subspan(ids.size())) {
    ids.resize(std::min<size_t>(records.size(), CORE_MAX_BEAM_WIDTH));
    std::ranges::transform(records.first(ids.size()), ids.begin(), &Record::id);
    index_.pages().yield();
    store.prefetch(ids);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + 2 < ids.size()) store.touch(ids[i + 2]);
      std::memcpy(records[i].mutable_bytes(), store.read(ids[i])->bytes(),
                  store.shape().slot_bytes);
    }
  }
}

void NodeWriter::write(std::span<Revision> revisions) {
  const auto id_of = [](const Revision& revision) { return revision.before.id(); };
  std::ranges::sort(revisions, {}, id_of);
  std::vector<Id> ids(revisions.size());
  std::ranges::transform(revisions, ids.begin(), id_of);
  auto next = revisions.begin();
  index_.store().edit_many(ids, [&](MutableRecord stored) {
    while (id_of(*next) != stored.id()) ++next;
    return apply(*next, stored);
  });
}

}  // namespace pgdisk
