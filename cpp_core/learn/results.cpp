#include "learn/results.h"

#include <algorithm>
#include <cmath>

#include "base/top_k.h"
#include "build/packed_offsets.h"

namespace pgdisk {
namespace {

// One task's nodes, queries and distances stay within the processor's cache.
constexpr size_t kNodesAtOnce = 512;
constexpr size_t kQueriesPerTask = 64;

constexpr size_t kSearchBytes = size_t{1} << 20;
constexpr size_t kBeamWidth = 8;
constexpr size_t kMostHopsPerPoolEntry = 16;

// Some live nodes, as offsets from the mean.
struct NodeGroup {
  std::vector<Id> ids;
  PackedOffsets offsets;
  // Under inner product, what to take from a squared distance to leave the product's part.
  std::vector<float> own_parts;
};

NodeGroup load_group(Index& index, std::span<const Id> ids, std::span<const float> mean) {
  const bool by_inner_product = index.shape().metric.scores_by_inner_product();
  NodeGroup group;
  Offsets offsets(mean.size());
  std::vector<float> vector(mean.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i % CORE_MAX_BEAM_WIDTH == 0) index.store().prefetch(ids.subspan(i));
    const LockedRecord node = index.store().read(ids[i]);
    if (!node->is_live_node()) continue;
    decode_vector(index.codec(), node.record, vector.data());
    const float square = simd::subtract(vector.data(), 1, mean.data(), mean.size(), vector.data());
    if (!std::isfinite(square)) continue;
    offsets.add(vector.data(), square);
    group.ids.push_back(ids[i]);
    group.own_parts.push_back(by_inner_product ? square : 0);
  }
  if (!group.ids.empty()) group.offsets.pack(offsets);
  return group;
}

void offer_group(const NodeGroup& group, const float* distances, TopK<Ranked>& best) {
  constexpr size_t kRun = 32;
  for (size_t first = 0; first < group.ids.size(); first += kRun) {
    const size_t end = std::min(first + kRun, group.ids.size());
    const float bound = best.is_full() ? best.bound().value() : kInfinity;
    // Few runs hold a node that is good enough, and this loop has no branch.
    int better = 0;
    for (size_t i = first; i < end; ++i)
      better += distances[i] - group.own_parts[i] < bound ? 1 : 0;
    for (size_t i = first; better > 0 && i < end; ++i) {
      best.offer(Ranked(distances[i] - group.own_parts[i], group.ids[i]));
    }
  }
}

void write_results(const TopK<Ranked>& best, std::span<Id> results) {
  const std::vector<Ranked> sorted = best.sorted();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = i < sorted.size() ? sorted[i].tag() : kNoId;
  }
}

}  // namespace

void decode_vector(const Codec& codec, Record node, float* vector) {
  codec.decode(node, vector);
  if (!codec.shape().metric.scores_by_inner_product()) return;
  const float scale = 1 / std::max(node.header().squared_norm, 1e-35F);
  for (size_t dim = 0; dim < codec.dims(); ++dim) vector[dim] *= scale;
}

ResultFinder::ResultFinder(Index& index, std::span<const float> mean, size_t threads)
    : index_(index),
      mean_(mean),
      workers_(threads),
      scorer_(index.shape()),
      search_(index.store(), scorer_),
      scratch_(mean.size()) {}

size_t ResultFinder::bytes_per_query(const Shape& shape) {
  return Offsets::stride_for(shape.dims) + kResultsPerQuery * 3 * sizeof(Ranked);
}

double ResultFinder::comparison_time(const Shape& shape) { return 0.0005 + 0.000005 * shape.dims; }

void ResultFinder::add_query(const float* point, Offsets& queries) {
  const size_t dims = mean_.size();
  if (!index_.shape().metric.scores_by_inner_product()) {
    queries.add(scratch_.data(), simd::subtract(point, 1, mean_.data(), dims, scratch_.data()));
    return;
  }
  scorer_.aim_at_query(index_, point);
  if (scorer_.denoised() != nullptr) point = scorer_.denoised()->point.data();
  queries.add(point, simd::dot(point, point, dims));
}

Results ResultFinder::compare(QuerySource queries, size_t count, std::span<const Id> nodes) {
  std::vector<Offsets> tasks(divide_up(count, kQueriesPerTask), Offsets(mean_.size()));
  simd::Aligned<float> point;
  for (size_t number = 0; number < count; ++number) {
    index_.pages().yield();
    if (!queries(number, point)) point.assign(mean_.begin(), mean_.end());
    add_query(point.data(), tasks[number / kQueriesPerTask]);
  }

  std::vector<TopK<Ranked>> best(count, TopK<Ranked>(kResultsPerQuery));
  std::vector<std::vector<float>> distances(workers_.thread_count());
  for (size_t first = 0; first < nodes.size(); first += kNodesAtOnce) {
    const NodeGroup group = load_group(
        index_, nodes.subspan(first, std::min(kNodesAtOnce, nodes.size() - first)), mean_);
    if (group.ids.empty()) continue;
    Workers::Job(workers_, tasks.size(), [&](size_t task, size_t thread) {
      group.offsets.distances(tasks[task], distances[thread]);
      for (size_t i = 0; i < tasks[task].size(); ++i) {
        offer_group(group, &distances[thread][i * group.offsets.width()],
                    best[task * kQueriesPerTask + i]);
      }
    }).finish([&] { index_.pages().yield(); });
  }

  Results results(count * kResultsPerQuery);
  for (size_t number = 0; number < count; ++number) {
    write_results(best[number],
                  std::span(results).subspan(number * kResultsPerQuery, kResultsPerQuery));
  }
  return results;
}

void ResultFinder::search(const float* point, const GraphRoot& root, size_t pool,
                          std::span<Id> results) {
  index_.pages().yield();
  scorer_.aim_at_query(index_, point);
  search_.start({.graphs = {&root, 1},
                 .width = kBeamWidth,
                 .rounding_margin = 0,
                 .memory_bytes = kSearchBytes});
  search_.frontier().set_margin(0);
  for (const Id id : results) {
    if (id != kNoId) search_.queue(Ranked(-kInfinity, id), id);
  }

  TopK<Ranked> best(pool);
  const auto visit = [&](Record record, Score score) {
    if (record.is_live_node()) best.offer(Ranked(score.value, record.id()));
  };
  while (search_.steps() < pool * kMostHopsPerPoolEntry && !search_.frontier().is_out_of_memory() &&
         search_.step(best.is_full() ? best.bound().value() : kInfinity, visit)) {
  }
  write_results(best, results);
}

}  // namespace pgdisk
