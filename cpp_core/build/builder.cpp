#include "build/builder.h"

#include <malloc.h>

#include <algorithm>
#include <array>

#include "base/random.h"
#include "graph/hubs.h"
#include "graph/longest.h"

namespace pgdisk {
namespace {

// A smaller table says too little about the rows to come.
constexpr uint32_t kLeastNodesToTrain = 1000;
constexpr size_t kUsualTrainingSamples = 4096;
constexpr size_t kLeastTrainingSamples = 256;
// Training cannot be interrupted, and 16 centroids a chunk gain nothing from more.
constexpr size_t kMostTrainingBytes = size_t{8} << 20;

// Each stage allocates in other sizes and on other threads, so glibc would keep what the last one
// freed beside what the next one needs.
void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

// They follow the fixed records, key after key: its chain, and then any hub of its longest vectors.
size_t hubs_of_key(const Shape& shape, const GraphExtent& graph) {
  if (!shape.has_keys() || graph.node_count < kLeastNodesForHubs) return 0;
  return HubLayout(shape, graph.node_count).hubs() + (shape.metric.favors_long_vectors() ? 1 : 0);
}

}  // namespace

void Builder::finish() {
  const Shape& shape = build_.shape();
  Clusters clusters(build_.spools);
  std::unique_ptr<Spool> points = loader_.finish();
  partition(build_, std::move(points), loader_.take_listed(), clusters, lists_);
  return_freed_memory();

  Spool edges(build_.spools);
  BackEdges back_edges(build_, clusters.node_count);
  find_neighbors(build_, clusters, edges, back_edges);
  clusters.packed_members.discard();
  return_freed_memory();

  constexpr std::array kListed = {Placement::kExtreme, Placement::kZero, Placement::kNull};
  std::array<Id, kListed.size()> first_lists{};
  std::ranges::transform(kListed, first_lists.begin(),
                         [&](Placement placement) { return loader_.first_list(placement); });
  // The fixed records serve the one graph of an index without keys.
  GraphExtent fixed{};
  if (!shape.has_keys()) SpoolReader<GraphExtent>(clusters.graphs).next(fixed);
  const HubIds fixed_hubs{kRootHub, kFixedRecords};
  const size_t hubs = HubLayout(shape, fixed.node_count).hubs();
  uint64_t first_node = kFixedRecords + hubs - 1;
  SpoolReader<GraphExtent>(clusters.graphs).for_each([&](const GraphExtent& graph) {
    first_node += hubs_of_key(shape, graph);
  });
  const Numbering numbering{static_cast<Id>(first_node),
                            static_cast<Id>(first_node + clusters.node_count)};
  const uint64_t records = first_node + clusters.node_count + lists_.size() / shape.slot_bytes;
  Spool directory(build_.spools);
  if (shape.has_keys()) list_directory(clusters, numbering, directory);

  build_.report(CORE_PHASE_WRITE, 0, clusters.node_count);
  Metapage meta{};
  meta.magic = Metapage::kMagic;
  meta.shape = shape;
  meta.build_pool = build_.options.build_pool;
  meta.alpha = static_cast<float>(build_.options.alpha);
  meta.is_trained = train_codebook(clusters, edges) ? 1 : 0;
  meta.codebook_gain = build_.codec.codebook().gain();
  meta.has_centre = loader_.has_centre() ? 1 : 0;
  meta.live_records = records;
  PageWriter writer(build_, meta, records, loader_.rows(), directory);

  write_hub(0, fixed, fixed_hubs, clusters, numbering, writer);
  RecordBuffer buffer(shape);
  for (size_t i = 0; i < kListed.size(); ++i) {
    const MutableRecord head = buffer.reset(list_for(kListed[i]).kind);
    head.header().id = list_for(kListed[i]).id;
    head.header().next = numbering.list_id(first_lists[i]);
    writer.add(head);
  }
  write_longest_hub(fixed, kLongestHub, clusters, numbering, writer);
  for (size_t hub = 1; hub < hubs; ++hub)
    write_hub(hub, fixed, fixed_hubs, clusters, numbering, writer);
  write_hubs_of_keys(clusters, numbering, writer);
  write_nodes(build_, clusters, edges, back_edges, numbering,
              [&](Record node) { writer.add(node); });
  write_lists(numbering, writer);
  writer.finish();
  build_.spools.discard_all();
}

bool Builder::train_codebook(const Clusters& clusters, const Spool& edges) {
  if (!build_.options.train_codebook || clusters.node_count < kLeastNodesToTrain) return false;
  Codec& codec = build_.codec;
  const size_t asked = build_.options.training_samples;
  const size_t count = std::clamp(asked > 0 ? asked : kUsualTrainingSamples, kLeastTrainingSamples,
                                  kMostTrainingBytes / Offsets::stride_for(codec.dims()));

  Offsets sample(codec.dims());
  Points ends(codec.shape());
  ends.resize(2);
  std::vector<uint32_t> targets(codec.shape().max_degree);
  std::vector<float> difference(codec.dims());
  Random random(0);
  for (size_t i = 0; i < count; ++i) {
    build_.yield();
    const uint64_t node = random.below(clusters.node_count);
    const size_t list_bytes = targets.size() * sizeof(uint32_t);
    edges.read(node * list_bytes, targets.data(), list_bytes);
    const size_t degree = std::ranges::find(targets, kNoId) - targets.begin();
    if (degree == 0) continue;
    ends.load(clusters.points, node, 1, 0);
    ends.load(clusters.points, targets[random.below(degree)], 1, 1);
    codec.decode(ends[1], difference.data());
    const float squared_length = codec.subtract(difference.data(), ends[0], difference.data());
    if (squared_length > 0) sample.add(difference.data(), squared_length);
  }
  if (sample.size() < count / 2) return false;
  codec.set_codebook(Codebook::trained(codec.shape().codebook(), sample));
  return true;
}

void Builder::list_directory(const Clusters& clusters, Numbering numbering, Spool& entries) const {
  const Shape& shape = build_.shape();
  const auto add = [&](CoreRow place, uint32_t value) {
    const RowKey entry(place, static_cast<uint16_t>(Kind::kNode), value);
    entries.append(&entry, sizeof entry);
  };
  Id hub = kFixedRecords;
  SpoolReader<GraphExtent>(clusters.graphs).for_each([&](const GraphExtent& graph) {
    add(Directory::place_of(graph.key, Part::kRing), numbering.first_node + graph.first_node);
    const size_t hubs = hubs_of_key(shape, graph);
    if (hubs == 0) return;
    add(Directory::place_of(graph.key, Part::kHub), hub);
    add(Directory::place_of(graph.key, Part::kNodes), graph.node_count);
    hub += hubs;
    if (shape.metric.favors_long_vectors())
      add(Directory::place_of(graph.key, Part::kLongestHub), hub - 1);
  });
  SpoolReader<ChainStart>(clusters.chain_starts).for_each([&](ChainStart start) {
    add(start.place, numbering.list_id(start.list));
  });
}

void Builder::write_hubs_of_keys(const Clusters& clusters, Numbering numbering,
                                 PageWriter& writer) {
  const Shape& shape = build_.shape();
  Id first = kFixedRecords;
  SpoolReader<GraphExtent>(clusters.graphs).for_each([&](const GraphExtent& graph) {
    if (hubs_of_key(shape, graph) == 0) return;
    for (size_t hub = 0; hub < HubLayout(shape, graph.node_count).hubs(); ++hub) {
      write_hub(hub, graph, {first, first + 1}, clusters, numbering, writer);
    }
    first += hubs_of_key(shape, graph);
    if (shape.metric.favors_long_vectors())
      write_longest_hub(graph, first - 1, clusters, numbering, writer);
  });
}

// Nodes are in cluster order, so evenly spaced ones cover the data evenly.
void Builder::write_hub(size_t hub, const GraphExtent& graph, HubIds ids, const Clusters& clusters,
                        Numbering numbering, PageWriter& writer) {
  const Shape& shape = build_.shape();
  const HubLayout layout(shape, graph.node_count);
  const std::vector<uint64_t> chosen = layout.choose(hub, graph.node_count);
  Points points(shape);
  points.resize(chosen.size());
  std::vector<Record> entries;
  for (size_t i = 0; i < points.size(); ++i) {
    const uint64_t node = graph.first_node + chosen[i];
    points.load(clusters.points, node, 1, i);
    points.edit(i).header().id = numbering.first_node + node;
    entries.push_back(points[i]);
  }

  RecordBuffer buffer(shape);
  const MutableRecord record = buffer.reset(Kind::kHub);
  fill_hub(build_.codec, entries, record);
  record.set_key(graph.key);
  record.header().id = ids[hub];
  if (hub == 0) record.set_hubs_in_use(layout.hubs());
  if (hub + 1 < layout.hubs()) record.header().next = ids[hub + 1];
  writer.add(record);
}

void Builder::write_longest_hub(const GraphExtent& graph, Id id, const Clusters& clusters,
                                Numbering numbering, PageWriter& writer) {
  constexpr size_t kPointsPerRead = 256;
  const Shape& shape = build_.shape();
  LongestVectors longest(shape);
  Points points(shape);
  for (size_t first = graph.first_node;
       shape.metric.favors_long_vectors() && first < graph.end_node(); first += points.size()) {
    build_.yield();
    points.resize(std::min(kPointsPerRead, graph.end_node() - first));
    points.load(clusters.points, first, points.size());
    for (size_t i = 0; i < points.size(); ++i) {
      points.edit(i).header().id = numbering.first_node + first + i;
      longest.consider(points[i]);
    }
  }
  RecordBuffer buffer(shape);
  const MutableRecord hub = buffer.reset(Kind::kHub);
  hub.set_key(graph.key);
  hub.header().id = id;
  longest.offer_to(build_.codec, hub);
  writer.add(hub);
}

void Builder::write_lists(Numbering numbering, PageWriter& writer) {
  RecordBuffer buffer(build_.shape());
  const MutableRecord list = buffer.record();
  const uint64_t slot_bytes = build_.shape().slot_bytes;
  for (Id number = 0; number < lists_.size() / slot_bytes; ++number) {
    lists_.read(number * slot_bytes, list.mutable_bytes(), slot_bytes);
    list.header().id = numbering.list_id(number);
    list.header().next = numbering.list_id(list.header().next);
    writer.add(list);
  }
}

}  // namespace pgdisk
