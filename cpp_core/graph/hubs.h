// Entry points: a sample of the nodes, held as the edges of a chain of hub records.
//
// A search scans them as it scans any edges, and starts from the nearest. They are only hints:
// one may be dead, or its slot reused. But while any node lives, the root hub has an edge.
//
// With keys, each large one has its own hubs, which change only under its lock. VACUUM may free
// them, and nothing but the directory is sure to lead to a live node.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "layout/index.h"

namespace pgdisk {

inline constexpr size_t kMaxHubs = 128;
// A smaller key has none, since one more record would be a large share of its size.
inline constexpr size_t kLeastNodesForHubs = 32;

// How many entry points a graph of some size has, and which hub holds each.
class HubLayout {
 public:
  HubLayout(const Shape& shape, uint64_t nodes);

  size_t hubs() const { return hubs_; }
  size_t entry_points() const { return entry_points_; }
  // The positions of one hub's entry points, when all are spread evenly over so many candidates.
  std::vector<uint64_t> choose(size_t hub, uint64_t candidates) const;

 private:
  size_t per_hub_;
  size_t hubs_;
  size_t entry_points_;
};

// Gives a hub the mean of `entries` as its vector, and an edge to each.
void fill_hub(const Codec& codec, std::span<const Record> entries, MutableRecord hub);

// Shows each hub in use, locked.
void for_each_hub(RecordStore& store, const GraphRoot& root, FunctionRef<void(Record)> use);

// A new node becomes an entry point with a chance of one in this, which keeps the sample even.
uint32_t nodes_per_entry_point(const Shape& shape, uint32_t nodes);

// Rewrites one hub, to hold `node` too. `choice` is random. Needs the shared writers' lock.
void add_entry_point(Index& index, const GraphRoot& root, Record node, uint64_t choice);

// Chooses all entry points afresh, evenly among the nodes of a graph.
class EntryPointSample {
 public:
  explicit EntryPointSample(const Shape& shape) : most_kept_(2 * kMaxHubs * shape.max_degree) {}

  void consider(Id live_node);
  bool empty() const { return kept_.empty(); }
  void write_hubs(Index& index, Id root_hub) const;

 private:
  size_t most_kept_;
  std::vector<Id> kept_;  // one node in every stride_
  uint64_t stride_ = 1;
  uint64_t nodes_ = 0;
};

// If no node lives, this leaves the root without edges. Needs the exclusive writers' lock.
void drop_dead_entry_points(RecordStore& store);
bool has_entry_points(RecordStore& store);

}  // namespace pgdisk
