#include "build/subtree.h"

#include <algorithm>
#include <array>

#include "base/failure.h"
#include "build/chain_order.h"
#include "build/kmeans.h"
#include "build/list_chain.h"
#include "graph/trimmed_mean.h"

namespace pgdisk {

// The scale and the rounding error depend on every value.
uint64_t hash_vector(Record point) {
  const uint8_t* start = point.bytes() + offsetof(RecordHeader, scale);
  return hash_bytes({start, point.bytes() + kRecordHeaderBytes + simd::kDimensionUnit});
}

void Subtree::grow(const Codec& codec, size_t max_cluster) {
  std::vector<Sorted> sorted(points_.size());
  for (uint32_t i = 0; i < sorted.size(); ++i) {
    sorted[i] = {place_of(points_[i]), hash_vector(points_[i]), i};
  }
  std::ranges::sort(sorted);
  for (auto first = sorted.begin(), end = first; first != sorted.end(); first = end) {
    while (end != sorted.end() && end->place == first->place) ++end;
    if (points_[first->position].is_list()) {
      for (const Sorted& row : std::span(first, end)) listed_.push_back(row.position);
    } else {
      grow_key(codec, {first, end}, max_cluster);
    }
  }
}

void Subtree::grow_key(const Codec& codec, std::span<const Sorted> sorted, size_t max_cluster) {
  const size_t nodes_before = order_.size();
  const size_t leaves_before = leaves_.size();
  for (const Sorted& each : sorted) {
    const Record point = points_[each.position];
    if (!order_.empty() && point.has_same_vector(points_[order_.back()])) {
      copies_.push_back({order_.back(), point.row(0)});
    } else {
      order_.push_back(each.position);
    }
  }
  const std::span<uint32_t> members = std::span(order_).subspan(nodes_before);
  if (!has_whole_keys_ || members.size() > codec.shape().max_degree + size_t{1}) {
    split(codec, members, max_cluster);
  }
  runs_.push_back({points_[members.front()].key(), members.size(), leaves_.size() - leaves_before});
}

void Subtree::split(const Codec& codec, std::span<uint32_t> members, size_t max_cluster) {
  if (members.size() <= max_cluster) return add_leaf(codec, members);

  const size_t k = std::clamp<size_t>(members.size() * 2 / max_cluster, 2, KMeans::kMaxClusters);
  const size_t samples = std::min(members.size(), k * KMeans::kSamplesPerCluster);
  for (size_t i = 0; i < samples; ++i) {
    std::swap(members[i], members[i + random_.below(members.size() - i)]);
  }
  std::vector<uint8_t> labels(members.size());
  KMeans(codec, points_, members.first(samples), k).assign(points_, members, labels.data());

  std::array<std::vector<uint32_t>, KMeans::kMaxClusters> parts;
  for (size_t i = 0; i < members.size(); ++i) parts[labels[i]].push_back(members[i]);
  const auto largest = std::ranges::max_element(parts, {}, &std::vector<uint32_t>::size);
  // Points closer than their rounding cannot be told apart, and any cut is as good as another.
  const bool is_stuck = largest->size() * 100 > members.size() * 99;
  for (const std::vector<uint32_t>& part : parts) {
    const std::span<uint32_t> placed = members.first(part.size());
    std::ranges::copy(part, placed.begin());
    members = members.subspan(part.size());
    if (is_stuck && &part == &*largest) {
      split(codec, placed.first(placed.size() / 2), max_cluster);
      split(codec, placed.subspan(placed.size() / 2), max_cluster);
    } else if (!placed.empty()) {
      split(codec, placed, max_cluster);
    }
  }
}

void Subtree::add_leaf(const Codec& codec, std::span<uint32_t> members) {
  const size_t dims = codec.dims();
  Leaf& leaf = leaves_.emplace_back(members.size(), std::vector<float>(dims), PackedOffsets());
  std::vector<float> scratch(dims);
  std::vector<Record> records;
  for (const uint32_t member : members) records.push_back(points_[member]);
  trimmed_mean(codec, records, leaf.centroid.data());
  Offsets offsets(dims);
  for (const uint32_t member : members) {
    offsets.add(scratch.data(),
                codec.subtract(leaf.centroid.data(), points_[member], scratch.data()));
  }

  // The nodes just before one share its page, and the next is its successor on the ring. In a
  // merge, that matters only for the new nodes. The old ones follow them as they come.
  std::vector<uint32_t> fresh;
  Offsets of_fresh(dims);
  for (uint32_t at = 0; at < members.size(); ++at) {
    if (is_linked(records[at])) continue;
    fresh.push_back(at);
    of_fresh.add(offsets[at]);
  }
  const std::vector<uint32_t> unordered(members.begin(), members.end());
  Offsets ordered(dims);
  const auto append = [&](uint32_t at) {
    members[ordered.size()] = unordered[at];
    ordered.add(offsets[at]);
  };
  for (const uint32_t at : chain_order(of_fresh)) append(fresh[at]);
  for (uint32_t at = 0; at < members.size(); ++at) {
    if (is_linked(records[at])) append(at);
  }
  leaf.packed.pack(ordered);
}

void Subtree::save(Clusters& clusters, Spool& lists) {
  for (size_t at = 0; at < copies_.size();) {
    const uint32_t owner = copies_[at].owner;
    const MutableRecord node = points_.edit(owner);
    ListChain chain(lists, node.shape(), Kind::kCopies);
    chain.set_vector(node);
    for (; at < copies_.size() && copies_[at].owner == owner; ++at) {
      if (!node.add_row(copies_[at].row)) chain.add(copies_[at].row);
    }
    node.header().next = chain.finish();
  }

  if (order_.size() >= kNoId - clusters.node_count) throw LimitExceeded("too many vectors");
  for (const uint32_t at : order_) clusters.add_point(points_.edit(at));
  auto leaf = leaves_.begin();
  for (const Run& run : runs_) {
    clusters.turn_to_key(run.key);
    if (run.leaves == 0) clusters.node_count += run.nodes;
    for (size_t i = 0; i < run.leaves; ++i, ++leaf) {
      const ClusterExtent extent{clusters.packed_members.size(), clusters.node_count, leaf->size};
      clusters.extents.append(&extent, sizeof extent);
      clusters.centroids.append(leaf->centroid.data(), leaf->centroid.size() * sizeof(float));
      clusters.packed_members.append(leaf->packed.bytes().data(), leaf->packed.bytes().size());
      clusters.open_graph.packed_bytes += leaf->packed.bytes().size();
      clusters.node_count += leaf->size;
    }
  }
  save_chains(clusters, lists);
}

void Subtree::save_chains(Clusters& clusters, Spool& lists) {
  for (auto at = listed_.begin(); at != listed_.end();) {
    const Record first = points_[*at];
    ListChain chain(lists, first.shape(), first.kind());
    chain.set_key(first.key());
    for (; at != listed_.end() && place_of(points_[*at]) == place_of(first); ++at) {
      chain.add(points_[*at].row(0));
    }
    const ChainStart start{place_of(first), chain.finish()};
    clusters.chain_starts.append(&start, sizeof start);
  }
}

}  // namespace pgdisk
