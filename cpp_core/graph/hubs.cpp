#include "graph/hubs.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "graph/trimmed_mean.h"

namespace pgdisk {
namespace {

Record checked_hub(RecordStore& store, Record record, Id id) {
  if (record.kind() != Kind::kHub) store.fail(id, "should be a hub");
  return record;
}

// Creates it if there is none. Hubs are never freed, only left unused.
Id hub_after(RecordStore& store, Id previous) {
  RecordBuffer blank(store.shape());
  for (;;) {
    const MutableRecord image = blank.reset(Kind::kHub);
    Id next = kNoId;
    {
      const LockedRecord hub = store.read(previous);
      next = checked_hub(store, hub.record, previous).header().next;
      image.set_key(hub->key());
    }
    if (next != kNoId) {
      store.check_reference(next, previous);
      return next;
    }
    store.create(image, {&previous, 1}, previous, [](MutableRecord hub, Id id) {
      return std::exchange(hub.header().next, id) == kNoId;
    });
  }
}

// Copies of those of the nodes that are alive.
class Entries {
 public:
  Entries(RecordStore& store, std::span<const Id> ids)
      : copies_(ids.size(), RecordBuffer(store.shape())) {
    store.prefetch(ids);
    for (size_t i = 0; i < ids.size(); ++i) {
      const Record copy = copies_[i].assign(store.read(ids[i]).record);
      if (copy.is_live_node()) records.push_back(copy);
    }
  }

  std::vector<Record> records;

 private:
  std::vector<RecordBuffer> copies_;
};

std::vector<Id> targets_of(RecordStore& store, Id hub) {
  const LockedRecord locked = store.read(hub);
  std::vector<Id> targets(checked_hub(store, locked.record, hub).degree());
  for (size_t i = 0; i < targets.size(); ++i) {
    store.check_reference(targets[i] = locked->target(i), hub);
  }
  return targets;
}

void write_hub(Index& index, Id hub, std::span<const Record> entries) {
  index.store().edit(hub, [&](MutableRecord record) {
    checked_hub(index.store(), record, hub);
    fill_hub(index.codec(), entries, record);
    return true;
  });
}

void set_hubs_in_use(RecordStore& store, Id root_hub, size_t count) {
  store.edit(root_hub, [&](MutableRecord root) {
    if (root.hubs_in_use() == count) return false;
    root.set_hubs_in_use(count);
    return true;
  });
}

}  // namespace

HubLayout::HubLayout(const Shape& shape, uint64_t nodes) : per_hub_(shape.max_degree) {
  // A few hubs cost next to nothing, and leave no small cluster without an entry point.
  constexpr uint64_t kCheapCount = 256;
  const auto root = static_cast<uint64_t>(std::sqrt(static_cast<double>(nodes)));
  const size_t wanted = std::max(root, std::min(nodes / 8, kCheapCount));
  hubs_ = std::clamp<size_t>(divide_up(wanted, per_hub_), 1, kMaxHubs);
  entry_points_ = std::min<uint64_t>(nodes, hubs_ * per_hub_);
}

std::vector<uint64_t> HubLayout::choose(size_t hub, uint64_t candidates) const {
  std::vector<uint64_t> positions;
  for (size_t i = hub * per_hub_; i < std::min((hub + 1) * per_hub_, entry_points_); ++i) {
    positions.push_back((2 * i + 1) * candidates / (2 * entry_points_));
  }
  return positions;
}

void fill_hub(const Codec& codec, std::span<const Record> entries, MutableRecord hub) {
  const size_t dims = codec.dims();
  std::vector<float> mean(dims);
  std::vector<float> point(dims);
  trimmed_mean(codec, entries, mean.data());
  codec.store(mean.data(), hub, point.data());

  hub.header().degree = 0;
  Offsets offsets(dims);
  for (const Record entry : entries) {
    codec.decode(entry, point.data());
    const float squared_length = codec.subtract(point.data(), hub, point.data());
    codec.set_edge(hub, hub.degree(), entry.id(), offsets.add(point.data(), squared_length),
                   entry.header().squared_norm);
  }
}

void for_each_hub(RecordStore& store, const GraphRoot& root, FunctionRef<void(Record)> use) {
  size_t in_use = 1;
  for (Id id = root[Part::kHub], seen = 0; id != kNoId && seen < in_use; ++seen) {
    const LockedRecord hub = store.read(id);
    if (seen == 0) in_use = hub->hubs_in_use();
    const bool is_stale =
        hub->kind() != Kind::kHub || hub->key() != root.key() || in_use > kMaxHubs;
    if (is_stale && store.shape().has_keys()) return;
    checked_hub(store, hub.record, id);
    if (in_use > kMaxHubs) store.fail(id, "counts too many hubs");
    const Id next = hub->header().next;
    if (next != kNoId) store.check_reference(next, id);
    use(hub.record);
    id = next;
  }
}

uint32_t nodes_per_entry_point(const Shape& shape, uint32_t nodes) {
  return nodes == 0 ? 1 : nodes / HubLayout(shape, nodes).entry_points();
}

// Reservoir sampling. The hub's other entries are read, since its vector must stay their mean.
void add_entry_point(Index& index, const GraphRoot& root, Record node, uint64_t choice) {
  RecordStore& store = index.store();
  const size_t max_degree = index.shape().max_degree;
  std::vector<Id> hubs;
  bool is_last_full = false;
  for_each_hub(store, root, [&](Record hub) {
    hubs.push_back(hub.id());
    is_last_full = hub.degree() == max_degree;
  });
  if (hubs.empty()) store.fail(root[Part::kHub], "counts no hubs");

  if (is_last_full && hubs.size() < HubLayout(index.shape(), root[Part::kNodes]).hubs()) {
    write_hub(index, hub_after(store, hubs.back()), {&node, 1});
    return set_hubs_in_use(store, hubs.front(), hubs.size() + 1);
  }
  const Id hub = is_last_full ? hubs[choice / max_degree % hubs.size()] : hubs.back();
  std::vector<Id> others = targets_of(store, hub);
  std::erase(others, node.id());
  Entries entries(store, others);
  entries.records.resize(std::min(entries.records.size() + 1, max_degree), node);
  if (entries.records.back().id() != node.id()) entries.records[choice % max_degree] = node;
  write_hub(index, hub, entries.records);
}

void EntryPointSample::consider(Id live_node) {
  if (nodes_++ % stride_ != 0) return;
  kept_.push_back(live_node);
  if (kept_.size() < most_kept_) return;
  for (size_t i = 0; i < most_kept_ / 2; ++i) kept_[i] = kept_[2 * i];
  kept_.resize(most_kept_ / 2);
  stride_ *= 2;
}

void EntryPointSample::write_hubs(Index& index, Id root_hub) const {
  RecordStore& store = index.store();
  const HubLayout layout(index.shape(), nodes_);
  Id hub = root_hub;
  for (size_t number = 0; number < layout.hubs(); ++number) {
    store.pages().yield();
    if (number > 0) hub = hub_after(store, hub);
    std::vector<Id> ids;
    for (const uint64_t at : layout.choose(number, kept_.size())) ids.push_back(kept_[at]);
    // If all have died meanwhile, the old edges stay: the root hub must not lose its last.
    if (const Entries entries(store, ids); !entries.records.empty()) {
      write_hub(index, hub, entries.records);
    }
  }
  set_hubs_in_use(store, root_hub, layout.hubs());
}

void drop_dead_entry_points(RecordStore& store) {
  if (!Entries(store, targets_of(store, kRootHub)).records.empty()) return;
  store.edit(kRootHub, [](MutableRecord root) {
    root.header().degree = 0;
    root.set_hubs_in_use(1);
    return true;
  });
}

bool has_entry_points(RecordStore& store) { return !targets_of(store, kRootHub).empty(); }

}  // namespace pgdisk
