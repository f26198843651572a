#include "merge/merger.h"

#include <algorithm>

#include "base/id_table.h"
#include "base/random.h"
#include "graph/key_walk.h"
#include "learn/learn.h"
#include "merge/node_writer.h"
#include "quantize/centre_finder.h"
#include "search/calibrator.h"
#include "update/centre_upkeep.h"
#include "update/key_upkeep.h"

namespace pgdisk {
namespace {

constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kRowsPerTask = 64;

// The stages ask for no more of them than these.
CoreOptions options_of(const Metapage& meta) {
  CoreOptions options{};
  options.build_pool = static_cast<int>(meta.build_pool);
  options.alpha = meta.alpha;
  return options;
}

size_t count_threads(const CoreInsertHost& host) {
  int threads = 1;
  call_host(host.build.guard, [&] { threads = host.count_threads(host.build.context); });
  return threads;
}

}  // namespace

Merger::Merger(Index& index, Inserter& inserter, const CoreInsertHost& host, const HeldRows& held,
               MergedGraphs& graphs)
    : index_(index),
      inserter_(inserter),
      held_(held),
      graphs_(graphs),
      build_(host.build, options_of(index.meta()), index.codec(), host.merge_bytes,
             count_threads(host)),
      reservations_(index, held.size()),
      entries_(build_, held.range(), index.codec().row_code().bytes()),
      lists_(build_.spools),
      copies_(build_.spools),
      entry_points_(index.shape()),
      longest_(index.shape()),
      is_merged_(std::min<uint64_t>(index.store().id_limit() + 2 * held.size(),
                                    build_.working_memory() / 4)) {}

// A point before and after a split and in its cluster, and for each edge a target and an offer.
size_t Merger::spooled_bytes_per_point(const Shape& shape) {
  return 3 * Points::stride_for(shape) + size_t{4} * shape.max_degree * sizeof(Id);
}

void Merger::run() {
  choose_centres();
  insert_anchors();

  // Old nodes come first, so that among equal vectors it is they that stay nodes.
  auto points = std::make_unique<Spool>(build_.spools);
  add_old_nodes(*points);
  build_.codec = index_.codec();
  add_new_rows(*points);

  Clusters clusters(build_.spools);
  clusters.admit = [&](MutableRecord point) { admit(point); };
  partition(build_, std::move(points), std::make_unique<Spool>(build_.spools), clusters, lists_);
  reservations_.release_spare();
  entries_.finish([&](std::span<const RowEntry> entries) { index_.row_table()->put(entries); });

  link_nodes(clusters);
  reservations_.count_as_live();
  choose_entry_points();
  add_copies();
  build_.spools.discard_all();
  relink_latecomers();
  recalibrate(index_, held_.size(), index_.meta().merges);
}

void Merger::choose_centres() {
  const size_t dims = index_.shape().dims;
  const size_t count = std::min<uint64_t>(kRowsSampledForCentres, held_.size());
  std::vector<float> sample;
  simd::Aligned<float> point;
  IdTable hashes;
  HeldRun run;
  for (uint64_t i = 0; i < count; ++i) {
    held_.read(i * held_.size() / count, 1, run);
    if (index_.codec().space().map(run[0].vector, Role::kRow, point) != Placement::kInGraph)
      continue;
    const std::span bytes(reinterpret_cast<const uint8_t*>(point.data()), dims * sizeof(float));
    if (hashes.insert(static_cast<uint32_t>(hash_bytes(bytes)))) {
      sample.append_range(std::span(point.data(), dims));
    }
  }
  adapt_centres(index_, sample, held_.size());
}

void Merger::insert_anchors() {
  size_t lacking = graphs_.size();
  held_.for_each([&](const HeldRow& held, uint64_t position) {
    const auto found = graphs_.find(held.key);
    if (found == graphs_.end() || found->second.anchor != kNoId) return true;
    index_.pages().yield();
    MergedGraph& graph = found->second;
    graph.anchor = inserter_.insert(held.row, held.key, held.vector);
    graph.rows_from = position + 1;
    return graph.anchor == kNoId || --lacking > 0;
  });
}

// `use` may get a locked record, and the same one twice.
void Merger::for_each_live_node(CoreKey key, FunctionRef<void(Record)> use) {
  if (index_.shape().has_keys()) {
    LinkCursor ring(index_.store(), index_.find_root(key), Part::kRing);
    while (ring.next(use)) {
    }
    return;
  }
  Sweep(index_.store()).for_each([&](Record record) {
    if (record.is_live_node()) use(record);
  });
}

void Merger::add_old_nodes(Spool& points) {
  Points one(index_.shape());
  one.resize(1);
  const MutableRecord point = one.edit(0);
  for (const auto& [key, graph] : graphs_) {
    const bool is_rebuilt = graph.is_rebuilt();
    for_each_live_node(key, [&](Record node) {
      one.set(0, node);
      point.header().next = kNoId;
      point.header().learned_degree = 0;
      if (is_rebuilt) point.header().degree = 0;
      for (size_t position = 0; position < kRowsInNode; ++position) point.set_row(position, 0);
      one.append_to(points);
    });
  }
}

void Merger::add_new_rows(Spool& points) {
  enum class Fate : uint8_t { kSkipped, kInGraph, kOutsideGraph };
  struct Batch {
    uint64_t first;
    HeldRun rows;
    std::vector<Fate> fates;
    Points points;
  };
  uint64_t loaded = 0;
  const auto load = [&](Batch& batch) {
    batch.first = loaded;
    held_.read(loaded, divide_up(kBatchBytes, std::max(held_.stride(), batch.points.stride())),
               batch.rows);
    loaded += batch.rows.size();
    batch.fates.assign(batch.rows.size(), Fate::kSkipped);
    batch.points.resize(batch.rows.size());
    return divide_up(batch.rows.size(), kRowsPerTask);
  };
  const auto convert = [&](Batch& batch, size_t task, size_t) {
    PointMaker maker(build_.codec);
    for (size_t i = task * kRowsPerTask; i < std::min((task + 1) * kRowsPerTask, batch.rows.size());
         ++i) {
      const HeldRow held = batch.rows[i];
      const auto graph = std::as_const(graphs_).find(held.key);
      if (graph == graphs_.cend() || batch.first + i < graph->second.rows_from) continue;
      const Placement placement = maker.make(held.row, held.key, held.vector, batch.points.edit(i));
      batch.fates[i] = placement == Placement::kInGraph ? Fate::kInGraph : Fate::kOutsideGraph;
    }
  };
  const auto save = [&](Batch& batch) {
    for (size_t i = 0; i < batch.rows.size(); ++i) {
      if (batch.fates[i] == Fate::kInGraph) {
        points.append(batch.points[i].bytes(), batch.points.stride());
      } else if (const HeldRow held = batch.rows[i]; batch.fates[i] == Fate::kOutsideGraph) {
        inserter_.insert(held.row, held.key, held.vector);
      }
    }
  };
  build_.pipeline(Batch{0, {}, {}, Points(build_.shape())}, load, convert, save);
}

// Points come in cluster order, so neighbours get ids on the same pages. A new node keeps only its
// first row. All others that have come together here are added once the nodes are stored.
void Merger::admit(MutableRecord point) {
  const bool is_new = !is_linked(point);
  if (is_new) point.header().id = reservations_.take();

  Copies copies{point.id(), std::exchange(point.header().next, kNoId), {}};
  for (size_t position = is_new ? 1 : 0; position < kRowsInNode; ++position) {
    copies.rows[position] = point.row(position);
    point.set_row(position, 0);
  }
  if (copies.first_list != kNoId || copies.rows != decltype(copies.rows){}) {
    copies_.append(&copies, sizeof copies);
  }
  if (is_new) entries_.add_rows(point);

  is_merged_[point.id() % is_merged_.size()] = true;
  entry_points_.consider(point.id());
  if (index_.shape().metric.favors_long_vectors()) longest_.consider(point);
}

void Merger::link_nodes(const Clusters& clusters) {
  Spool edges(build_.spools);
  BackEdges back_edges(build_, clusters.node_count);
  find_neighbors(build_, clusters, edges, back_edges);

  NodeWriter writer(index_);
  const auto add = [&](Record node) { writer.add(node, graphs_.at(node.key()).anchor); };
  write_nodes(build_, clusters, edges, back_edges, {0, 0}, add, &writer);
  writer.finish();
  edges.discard();
}

void Merger::add_copies() {
  RecordBuffer buffer(index_.shape());
  const MutableRecord list = buffer.record();
  const uint64_t slot_bytes = index_.shape().slot_bytes;
  SpoolReader<Copies>(copies_).for_each([&](const Copies& copies) {
    const auto add = [&](CoreRow row) {
      index_.pages().yield();
      if (row != 0) inserter_.insert_copy(row, copies.node);
    };
    std::ranges::for_each(copies.rows, add);
    for (Id number = copies.first_list; number != kNoId; number = list.header().next) {
      lists_.read(number * slot_bytes, list.mutable_bytes(), slot_bytes);
      list.for_each_row(add);
    }
  });
}

void Merger::choose_entry_points() {
  if (index_.shape().has_keys()) {
    for (const auto& [key, graph] : graphs_) refresh_key(index_, key, nullptr);
    return;
  }
  if (entry_points_.empty()) return;
  entry_points_.write_hubs(index_, kRootHub);
  index_.store().edit(kLongestHub, [&](MutableRecord hub) {
    longest_.offer_to(index_.codec(), hub);
    return index_.shape().metric.favors_long_vectors();
  });
}

// Nodes that others linked meanwhile know only the old graph. If that is now the lesser part, few
// searches would pass them.
void Merger::relink_latecomers() {
  for (const auto& [key, graph] : graphs_) {
    if (!graph.is_rebuilt()) continue;
    std::vector<Id> latecomers;
    for_each_live_node(key, [&](Record node) {
      if (!is_merged_[node.id() % is_merged_.size()] &&
          latecomers.size() < build_.working_memory() / 2 / sizeof(Id)) {
        latecomers.push_back(node.id());
      }
    });
    for (const Id id : latecomers) {
      index_.pages().yield();
      inserter_.relink(id);
    }
  }
}

void learn_after_merge(Index& index, const CoreInsertHost& host, const MergedGraphs& graphs) {
  // Nodes that have chosen their edges again have no learned ones.
  uint64_t rebuilt = 0;
  for (const auto& [key, graph] : graphs) rebuilt += graph.is_rebuilt() ? graph.old_nodes : 0;
  count_replaced_records(index, rebuilt);
  index.refresh();
  if (!should_learn_again(index.meta(), Occasion::kMerge)) return;
  learn_again(index, Occasion::kMerge, {host.merge_bytes, static_cast<int>(count_threads(host))});
}

}  // namespace pgdisk
