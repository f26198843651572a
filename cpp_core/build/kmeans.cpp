#include "build/kmeans.h"

#include <algorithm>

#include "build/chain_order.h"
#include "graph/trimmed_mean.h"

namespace pgdisk {

KMeans::KMeans(const Codec& codec, const Points& points, std::span<const uint32_t> sample, size_t k)
    : codec_(codec), k_(k), centroids_(k * codec.dims()) {
  constexpr int kRounds = 4;
  const size_t dims = codec.dims();
  for (size_t i = 0; i < k; ++i) codec.decode(points[sample[i]], centroid(i));
  // A member, not the mean, which one outlier could drag far from all the others.
  origin_.assign(centroid(0), centroid(0) + dims);
  pack();

  std::vector<uint8_t> labels(sample.size());
  for (int round = 0; round < kRounds; ++round) {
    assign(points, sample, labels.data());
    std::vector<std::vector<Record>> members(k);
    for (size_t i = 0; i < sample.size(); ++i) members[labels[i]].push_back(points[sample[i]]);
    for (size_t i = 0; i < k; ++i) {
      if (!members[i].empty()) trimmed_mean(codec, members[i], centroid(i));
    }
    if (round == kRounds - 1) order_centroids();
    pack();
  }
}

// Later stages take the clusters in the order of their labels, and keep their neighbours in memory.
void KMeans::order_centroids() {
  std::vector<float> ordered;
  for (const uint32_t i : chain_order(centroid_offsets())) {
    ordered.append_range(std::span(centroid(i), codec_.dims()));
  }
  centroids_ = std::move(ordered);
}

// Like the points' own offsets, these run toward the origin.
Offsets KMeans::centroid_offsets() {
  const size_t dims = codec_.dims();
  Offsets offsets(dims);
  simd::Aligned<float> difference(dims);
  for (size_t i = 0; i < k_; ++i) {
    offsets.add(difference.data(),
                simd::subtract(origin_.data(), 1, centroid(i), dims, difference.data()));
  }
  return offsets;
}

void KMeans::assign(const Points& points, std::span<const uint32_t> members,
                    uint8_t* labels) const {
  constexpr size_t kGroup = 32;
  Offsets offsets(codec_.dims());
  simd::Aligned<float> difference(codec_.dims());
  std::vector<float> distances;
  for (size_t first = 0; first < members.size(); first += kGroup) {
    const auto group = members.subspan(first, std::min(kGroup, members.size() - first));
    offsets.clear();
    for (const uint32_t member : group) {
      offsets.add(difference.data(),
                  codec_.subtract(origin_.data(), points[member], difference.data()));
    }
    packed_.distances(offsets, distances);
    for (size_t i = 0; i < group.size(); ++i) {
      labels[first + i] = nearest(points[group[i]], offsets[i].length,
                                  &distances[i * packed_.width()], difference.data());
    }
  }
}

// A packed distance errs by a fraction of the squared distance from the origin. Where that would
// decide the matter, the close centroids are measured exactly.
uint8_t KMeans::nearest(Record point, float length, const float* distances, float* scratch) const {
  constexpr float kPackedError = 0.05F;
  Ranked best(distances[0], 0);
  for (size_t i = 1; i < k_; ++i) best = std::min(best, Ranked(distances[i], i));
  const float blur = kPackedError * length * length;
  if (best.value() >= blur) return best.tag();

  best = Ranked(kInfinity, best.tag());
  for (size_t i = 0; i < k_; ++i) {
    if (distances[i] >= 2 * blur) continue;
    best =
        std::min(best, Ranked(codec_.subtract(&centroids_[i * codec_.dims()], point, scratch), i));
  }
  return best.tag();
}

}  // namespace pgdisk
