#include "learn/row_survey.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "layout/stored_filter.h"
#include "learn/results.h"

namespace pgdisk {
namespace {

constexpr size_t kNodesForMean = 1024;
// As ratios of squared norms: between the first and last deciles, and to the median.
constexpr float kLeastUnevenRatio = 1.1F;
constexpr float kMostRatioInMean = 16;

// Fewer leave a sample's covariance too far from the truth.
constexpr size_t kDifferencesPerDimension = 8;
constexpr size_t kLeastDifferences = 2048;

// About so many live nodes, in random order.
std::vector<Id> sample_nodes(Index& index, size_t count) {
  // A file that is mostly free slots gives a smaller sample.
  constexpr size_t kMostDrawsPerNode = 64;
  RecordStore& store = index.store();
  const Id limit = store.id_limit();
  Random random(count);
  std::vector<Id> nodes;
  std::vector<Id> drawn(CORE_MAX_BEAM_WIDTH);
  for (size_t draws = 0; nodes.size() < count && draws < count * kMostDrawsPerNode;
       draws += drawn.size()) {
    index.pages().yield();
    for (Id& id : drawn) id = random.below(limit);
    store.prefetch(drawn);
    for (const Id id : drawn) {
      if (store.read(id)->is_live_node()) nodes.push_back(id);
    }
  }
  return nodes;
}

// False unless it is a live node.
bool read_vector(Index& index, Id id, std::vector<float>& vector) {
  const LockedRecord node = index.store().read(id);
  if (node->is_live_node()) decode_vector(index.codec(), node.record, vector.data());
  return node->is_live_node();
}

Id any_neighbor(RecordStore& store, Id id, Random& random) {
  const LockedRecord node = store.read(id);
  if (!node->is_live_node() || node->degree() == 0) return id;
  const Id target = node->target(random.below(node->degree()));
  store.check_reference(target, id);
  return target;
}

}  // namespace

RowSurvey::RowSurvey(Index& index) : mean(index.shape().dims) {
  const size_t dims = mean.size();
  std::vector<float> vector(dims);
  std::vector<Ranked> by_norm;
  for (const Id id : sample_nodes(index, kNodesForMean)) {
    if (read_vector(index, id, vector)) {
      by_norm.emplace_back(simd::dot(vector.data(), vector.data(), dims), id);
    }
  }
  if (by_norm.empty()) return;
  std::ranges::sort(by_norm);
  const auto decile = [&](size_t i) { return by_norm[by_norm.size() * i / 10].value(); };
  has_uneven_norms = decile(9) > kLeastUnevenRatio * decile(1);

  const float most = kMostRatioInMean * decile(5);
  float count = 0;
  std::vector<float> difference(dims);
  for (const Ranked node : by_norm) {
    if (!(node.value() <= most) || !read_vector(index, node.tag(), vector)) continue;
    simd::subtract(vector.data(), 1, mean.data(), dims, difference.data());
    simd::subtract(mean.data(), -1 / ++count, difference.data(), dims, mean.data());
  }
}

// A search must tell apart both near rows and far ones, and those may differ in other directions.
// So half of the differences are along edges, and half between any two nodes.
void fit_filter(Index& index, const RowSurvey& survey, size_t memory_bytes) {
  const size_t dims = index.shape().dims;
  const size_t count = std::max(kDifferencesPerDimension * dims, kLeastDifferences);
  if (dims > kMostFilterDims || index.meta().live_records < count ||
      memory_to_store_filter(dims) > memory_bytes) {
    return;
  }
  const std::vector<Id> nodes = sample_nodes(index, count);
  FilterFit fit(dims);
  Random random(0);
  std::vector<float> one(dims);
  std::vector<float> other(dims);
  for (size_t i = 0; i < nodes.size(); ++i) {
    index.pages().yield();
    const Id partner = i % 2 == 0 ? any_neighbor(index.store(), nodes[i], random)
                                  : nodes[random.below(nodes.size())];
    if (!read_vector(index, nodes[i], one) || !read_vector(index, partner, other)) continue;
    simd::subtract(one.data(), 1, other.data(), dims, one.data());
    fit.add(one.data());
  }
  if (2 * fit.size() >= count) store_filter(index, survey.mean, fit);
}

}  // namespace pgdisk
