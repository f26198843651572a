#include "build/neighbor_finder.h"

#include <algorithm>

#include "base/random.h"

namespace pgdisk {
namespace {

constexpr size_t kComparisonsPerPoolEntry = 40;
constexpr ptrdiff_t kMostProbesOfFamily = 3;
constexpr size_t kProbesForOutsiders = 10;
constexpr size_t kSpare = simd::kDimensionUnit;  // for select_smallest()

}  // namespace

NeighborFinder::NeighborFinder(const Codec& codec, const CoreOptions& options)
    : codec_(codec),
      pool_(options.build_pool),
      alpha_(static_cast<float>(options.alpha)),
      difference_(codec.dims()),
      offsets_(codec.dims()) {}

void NeighborFinder::find(std::span<const LoadedCluster* const> shortlist, size_t first,
                          size_t count, Ranked* edges) {
  shortlist_ = shortlist;
  const LoadedCluster& home = *shortlist.front();
  const size_t max_degree = codec_.shape().max_degree;
  std::fill_n(edges, count * max_degree, Ranked(0, kNoId));
  members_.clear();
  for (size_t member = first; member < first + count; ++member) {
    if (!keeps_edges(home.points[member])) members_.push_back(member);
  }
  if (members_.empty()) return;
  points_.resize(members_.size() * codec_.dims());
  for (size_t node = 0; node < members_.size(); ++node) {
    codec_.decode(home.points[members_[node]], &points_[node * codec_.dims()]);
  }
  choose_probes(members_.size());
  measure_probes();

  for (size_t node = 0; node < members_.size(); ++node) {
    gather_candidates(node, home.first_node + members_[node]);
    offsets_.clear();
    for (const Record record : records_) {
      offsets_.add(difference_.data(), codec_.subtract(point(node), record, difference_.data()));
    }
    Ranked* out = edges + (members_[node] - first) * max_degree;
    for (const uint32_t kept : pruner_.prune(offsets_, 0, max_degree, alpha_)) {
      *out++ = Ranked(offsets_[kept].length, candidates_[kept]);
    }
  }
}

// Each node is compared with the members of the clusters whose centroids are nearest it.
void NeighborFinder::choose_probes(size_t count) {
  const size_t dims = codec_.dims();
  const float* origin = shortlist_.front()->centroid.data();
  const auto add_offset = [&](const float* to) {
    offsets_.add(difference_.data(), simd::subtract(to, 1, origin, dims, difference_.data()));
  };
  offsets_.clear();
  for (const LoadedCluster* cluster : shortlist_) add_offset(cluster->centroid.data());
  centroids_.pack(offsets_);
  offsets_.clear();
  for (size_t node = 0; node < count; ++node) add_offset(point(node));
  std::vector<float> to_centroids;
  centroids_.distances(offsets_, to_centroids);

  const size_t comparisons = pool_ * kComparisonsPerPoolEntry;
  probes_.resize(count);
  row_ends_.resize(count);
  std::vector<float> row(shortlist_.size() + kSpare);
  std::vector<uint32_t> order(shortlist_.size());
  uint32_t end = 0;
  for (size_t node = 0; node < count; ++node) {
    std::copy_n(&to_centroids[node * centroids_.width()], shortlist_.size(), row.begin());
    row[0] = 0;
    simd::sort_positions(row.data(), shortlist_.size(), order.data());
    probes_[node].clear();
    const uint32_t start = end;
    for (size_t i = 0; i < shortlist_.size() && end - start < comparisons; ++i) {
      const uint32_t cluster = order[i];
      probes_[node].push_back({cluster, end});
      end += shortlist_[cluster]->packed.width();
    }
    row_ends_[node] = end;
    end += kSpare;
  }
  if (distances_.size() < end) distances_.resize(end);
}

void NeighborFinder::measure_probes() {
  struct Visitor {
    uint32_t node;
    uint32_t start;
  };
  std::vector<std::vector<Visitor>> visitors(shortlist_.size());
  for (uint32_t node = 0; node < probes_.size(); ++node) {
    for (const Probe probe : probes_[node]) visitors[probe.cluster].push_back({node, probe.start});
  }
  std::vector<float*> rows;
  for (size_t i = 0; i < shortlist_.size(); ++i) {
    offsets_.clear();
    rows.clear();
    for (const Visitor visitor : visitors[i]) {
      offsets_.add(difference_.data(),
                   simd::subtract(shortlist_[i]->centroid.data(), 1, point(visitor.node),
                                  codec_.dims(), difference_.data()));
      rows.push_back(&distances_[visitor.start]);
    }
    shortlist_[i]->packed.distances(offsets_, rows);
  }
}

void NeighborFinder::gather_candidates(size_t node, uint32_t own_number) {
  const std::vector<Probe>& probes = probes_[node];
  const uint32_t start = probes.front().start;
  // These are the true nearest, so fewer do than a search would have to offer.
  const size_t wanted = std::max<size_t>(pool_ * 11 / 20, codec_.shape().max_degree + 1);
  const size_t limit = wanted * 5 / 4;
  selected_.resize(limit + kSpare);
  selected_.resize(simd::select_smallest(&distances_[start], row_ends_[node] - start, wanted, limit,
                                         selected_.data()));

  records_.clear();
  candidates_.clear();
  auto probe = probes.begin();
  has_candidate_.assign(probes.size(), 0);
  for (const uint32_t position : selected_) {
    if (start + position < probe->start) probe = probes.begin();
    while (probe + 1 != probes.end() && (probe + 1)->start <= start + position) ++probe;
    has_candidate_[probe - probes.begin()] = 1;
    const LoadedCluster& cluster = *shortlist_[probe->cluster];
    const size_t member = start + position - probe->start;
    if (member < cluster.points.size() && cluster.first_node + member != own_number) {
      add_candidate(cluster, member);
    }
  }

  if (std::ranges::count(has_candidate_, 1) <= kMostProbesOfFamily) {
    add_outsiders(probes, own_number);
  }

  // A search from afar would have passed ever more distant nodes, and the edges to those that
  // pruning keeps are what joins separate clusters. So take one from each octave of the shortlist.
  Random random(own_number);
  for (size_t octave = shortlist_.size() / 2; octave >= 2; octave /= 2) {
    const LoadedCluster& cluster = *shortlist_[octave + random.below(octave)];
    const size_t member = random.below(cluster.points.size());
    if (!std::ranges::contains(candidates_, cluster.first_node + member)) {
      add_candidate(cluster, member);
    }
  }
}

// The nearest may all be near-duplicates of one another, and then no edge would leave their family,
// nor be offered back to it. So the nearest member of each of some other clusters is added.
void NeighborFinder::add_outsiders(std::span<const Probe> probes, uint32_t own_number) {
  for (size_t i = 0; i < std::min(probes.size(), kProbesForOutsiders); ++i) {
    if (has_candidate_[i] != 0) continue;
    const LoadedCluster& cluster = *shortlist_[probes[i].cluster];
    const std::span row(&distances_[probes[i].start], cluster.points.size());
    const size_t member = std::ranges::min_element(row) - row.begin();
    if (cluster.first_node + member != own_number) add_candidate(cluster, member);
  }
}

void NeighborFinder::add_candidate(const LoadedCluster& cluster, size_t member) {
  cluster.points.touch(member);
  records_.push_back(cluster.points[member]);
  candidates_.push_back(cluster.first_node + member);
}

}  // namespace pgdisk
