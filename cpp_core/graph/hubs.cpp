#include "graph/hubs.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "graph/trimmed_mean.h"

namespace pgdisk {
namespace {

// The first live node of each of `count` equal ranges of ids.
std::vector<Id> sample_nodes(RecordStore& store, Id limit, size_t count, uint32_t* live_estimate) {
  std::vector<Id> starts(count);
  for (size_t i = 0; i < count; ++i) starts[i] = i * limit / count;
  std::vector<Id> sample;
  size_t found_at_once = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i % CORE_MAX_BEAM_WIDTH == 0) store.prefetch(std::span(starts).subspan(i));
    for (Id id = starts[i], end = i + 1 < count ? starts[i + 1] : limit; id < end; ++id) {
      store.pages().yield();
      if (store.read(id)->is_live_node()) {
        sample.push_back(id);
        found_at_once += id == starts[i] ? 1 : 0;
        break;
      }
    }
  }
  *live_estimate = std::max(sample.size(), found_at_once * limit / count);
  return sample;
}

Record checked_hub(RecordStore& store, Record record, Id id) {
  if (record.kind() != Kind::kHub) store.fail(id, "should be a hub");
  return record;
}

// Stores `image` as the hub after `previous`. Hubs are never freed, only left unused.
Id store_next_hub(RecordStore& store, Id previous, MutableRecord image) {
  for (;;) {
    const Id next = checked_hub(store, store.read(previous).record, previous).header().next;
    if (next != kNoId) {
      store.check_reference(next, previous);
      return next;
    }
    store.create(image, {&previous, 1}, previous, [](MutableRecord hub, Id id) {
      return std::exchange(hub.header().next, id) == kNoId;
    });
  }
}

}  // namespace

size_t hub_count(const Shape& shape, uint64_t nodes) {
  // A few hubs cost next to nothing, and leave no small cluster without an entry point.
  constexpr uint64_t kCheapCount = 256;
  const auto root = static_cast<uint64_t>(std::sqrt(static_cast<double>(nodes)));
  const size_t wanted = std::max(root, std::min(nodes / 8, kCheapCount));
  return std::clamp<size_t>(divide_up(wanted, shape.max_degree), 1, kMaxHubs);
}

size_t entry_point_count(const Shape& shape, uint64_t nodes) {
  return std::min<uint64_t>(nodes, hub_count(shape, nodes) * shape.max_degree);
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

void for_each_hub(RecordStore& store, FunctionRef<void(Record)> use) {
  size_t in_use = 1;
  for (Id id = kRootHub, seen = 0; id != kNoId && seen < in_use; ++seen) {
    const LockedRecord hub = store.read(id);
    checked_hub(store, hub.record, id);
    if (seen == 0) in_use = hub->header().successor;
    if (in_use > kMaxHubs) store.fail(id, "counts too many hubs");
    const Id next = hub->header().next;
    if (next != kNoId) store.check_reference(next, id);
    use(hub.record);
    id = next;
  }
}

bool refresh_hubs(Index& index) {
  RecordStore& store = index.store();
  const Shape& shape = index.shape();
  const Id limit = store.id_limit();
  const uint32_t blocks = index.pages().block_count();
  uint32_t live_estimate = 0;
  const std::vector<Id> sample =
      sample_nodes(store, limit, entry_point_count(shape, limit), &live_estimate);
  if (sample.empty()) return false;

  std::vector<RecordBuffer> copies(shape.max_degree, RecordBuffer(shape));
  RecordBuffer blank(shape);
  Id hub = kRootHub;
  for (size_t first = 0; first < sample.size(); first += shape.max_degree) {
    std::vector<Record> entries;
    for (size_t i = first; i < std::min(first + shape.max_degree, sample.size()); ++i) {
      const Record copy = copies[i - first].assign(store.read(sample[i]).record);
      if (copy.is_in_graph()) entries.push_back(copy);
    }
    if (first > 0) hub = store_next_hub(store, hub, blank.reset(Kind::kHub));
    store.edit(hub, [&](MutableRecord record) {
      checked_hub(store, record, hub);
      fill_hub(index.codec(), entries, record);
      if (hub == kRootHub) record.header().successor = divide_up(sample.size(), shape.max_degree);
      return true;
    });
  }
  Metapage::edit(index.pages(), [&](Metapage& meta) {
    meta.known_blocks = std::max(meta.known_blocks, blocks);
    meta.live_records = live_estimate;
  });
  return true;
}

}  // namespace pgdisk
