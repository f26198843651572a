// The top of the k-means tree: buckets too big for a Subtree are split as streams.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/random.h"
#include "build/kmeans.h"
#include "build/list_chain.h"
#include "build/stages.h"
#include "build/subtree.h"

namespace pgdisk {
namespace {

// These keep every task and batch short, for cancellation, and within the CPU's cache.
constexpr size_t kMostSubtreeBytes = size_t{6} << 20;
constexpr size_t kMostStreamBytes = size_t{2} << 20;
constexpr size_t kPointsPerTask = 256;

constexpr size_t kUsualMaxCluster = 384;
constexpr size_t kMaxClusterInLittleMemory = 64;

struct Bucket {
  std::unique_ptr<Spool> points;
  bool is_mixed = false;  // it may have several keys, or kinds of list
  bool has_whole_keys = false;
  bool defeats_kmeans = false;
};

class Partitioner {
 public:
  Partitioner(BuildContext& build, Clusters& clusters, Spool& lists, uint64_t total)
      : build_(build),
        clusters_(clusters),
        lists_(lists),
        stride_(Points::stride_for(build.shape())),
        total_(total),
        // Comparing centroids is quadratic, so past 100 million rows clusters grow instead.
        max_cluster_(std::max(std::clamp<size_t>(build.working_memory() / (128 * stride_),
                                                 kMaxClusterInLittleMemory, kUsualMaxCluster),
                              static_cast<size_t>(std::cbrt(static_cast<double>(total)) * 0.8))) {}

  // The parts of a bucket take its place on the stack, so each key's nodes come together.
  void run(std::unique_ptr<Spool> points) {
    if (points->size() > 0) stack_.push_back({std::move(points), build_.shape().has_keys(), true});
    while (!stack_.empty()) {
      if (is_small(stack_.back())) {
        grow_subtrees();
      } else {
        const Bucket bucket = pop();
        if (bucket.is_mixed) {
          split_by_key(bucket);
        } else if (first_point(bucket)[0].is_list()) {
          write_chain(bucket);
        } else {
          split(bucket);
        }
        bucket.points->discard();
      }
    }
  }

 private:
  // Two batches are in memory at a time, and a subtree takes up to twice its points' bytes.
  size_t batch_bytes() const { return build_.working_memory() / 6; }
  size_t subtree_bytes() const {
    return std::min(kMostSubtreeBytes, batch_bytes() / (2 * build_.workers.thread_count()));
  }
  bool is_small(const Bucket& bucket) const {
    return bucket.points->size() <= std::max(subtree_bytes(), max_cluster_ * stride_);
  }

  Bucket pop() {
    Bucket bucket = std::move(stack_.back());
    stack_.pop_back();
    return bucket;
  }

  void grow_subtrees() {
    using Batch = std::vector<Subtree>;
    const size_t most_bytes =
        std::min(batch_bytes(), 8 * subtree_bytes() * build_.workers.thread_count());
    const auto load = [&](Batch& batch) {
      batch.clear();
      for (size_t bytes = 0; bytes < most_bytes && !stack_.empty() && is_small(stack_.back());) {
        const Bucket bucket = pop();
        Points& points = batch.emplace_back(build_.shape(), bucket.has_whole_keys).points();
        points.resize(bucket.points->size() / stride_);
        points.load(*bucket.points, 0, points.size());
        bucket.points->discard();
        bytes += points.byte_count();
      }
      return batch.size();
    };
    const auto save = [&](Batch& batch) {
      for (Subtree& subtree : batch) {
        subtree.save(clusters_, lists_);
        done_ += subtree.points().size();
        build_.report(CORE_PHASE_PARTITION, done_, total_);
        build_.yield();
      }
    };
    build_.pipeline(
        Batch(), load,
        [&](Batch& batch, size_t task, size_t) { batch[task].grow(build_.codec, max_cluster_); },
        save);
  }

  Points draw_sample(const Spool& spool, size_t size) {
    Points sample(build_.shape());
    sample.resize(size);
    for (size_t i = 0; i < size; ++i) {
      sample.load(spool, random_.below(spool.size() / stride_), 1, i);
    }
    return sample;
  }

  Points first_point(const Bucket& bucket) const {
    Points point(build_.shape());
    point.resize(1);
    point.load(*bucket.points, 0, 1);
    return point;
  }

  void for_each_point(const Bucket& bucket, FunctionRef<void(Record)> use) const {
    Points points(build_.shape());
    for (uint64_t at = 0, end = bucket.points->size() / stride_; at < end; at += points.size()) {
      build_.yield();
      points.resize(std::min<uint64_t>(kPointsPerTask, end - at));
      points.load(*bucket.points, at, points.size());
      for (size_t i = 0; i < points.size(); ++i) use(points[i]);
    }
  }

  // A sample sort. Each splitter's own points get a part to themselves, so a large key is copied
  // only once.
  void split_by_key(const Bucket& bucket) {
    constexpr size_t kSamplesPerSplitter = 8;
    const Points sample =
        draw_sample(*bucket.points, KMeans::kMaxClusters / 2 * kSamplesPerSplitter);
    std::vector<CoreRow> places(sample.size());
    for (size_t i = 0; i < sample.size(); ++i) places[i] = place_of(sample[i]);
    std::ranges::sort(places);
    std::vector<CoreRow> splitters;
    for (size_t i = kSamplesPerSplitter / 2; i < places.size(); i += kSamplesPerSplitter) {
      if (splitters.empty() || splitters.back() != places[i]) splitters.push_back(places[i]);
    }

    std::vector<Bucket> parts;
    for (size_t i = 0; i <= 2 * splitters.size(); ++i) {
      parts.push_back({std::make_unique<Spool>(build_.spools), i % 2 == 0, true});
    }
    for_each_point(bucket, [&](Record point) {
      const CoreRow place = place_of(point);
      const auto splitter = std::ranges::lower_bound(splitters, place);
      const bool is_equal = splitter != splitters.end() && *splitter == place;
      parts[2 * (splitter - splitters.begin()) + (is_equal ? 1 : 0)].points->append(point.bytes(),
                                                                                    stride_);
    });
    push(parts);
  }

  void write_chain(const Bucket& bucket) {
    const Points first = first_point(bucket);
    ListChain chain(lists_, build_.shape(), first[0].kind());
    chain.set_key(first[0].key());
    for_each_point(bucket, [&](Record point) { chain.add(point.row(0)); });
    const ChainStart start{place_of(first[0]), chain.finish()};
    clusters_.chain_starts.append(&start, sizeof start);
    done_ += bucket.points->size() / stride_;
  }

  // A vector that fills much of a bucket would never leave it, however often it was split.
  static std::optional<Record> find_commonest(const Points& sample) {
    std::vector<std::pair<uint64_t, size_t>> hashes(sample.size());
    for (size_t i = 0; i < sample.size(); ++i) hashes[i] = {hash_vector(sample[i]), i};
    std::ranges::sort(hashes);
    const size_t run = sample.size() / 8;
    for (size_t i = 0; i + run < hashes.size(); ++i) {
      if (hashes[i].first == hashes[i + run].first) return sample[hashes[i].second];
    }
    return {};
  }

  void split(const Bucket& bucket) {
    const Spool& source = *bucket.points;
    const size_t k =
        std::clamp<size_t>(2 * source.size() / subtree_bytes(), 2, KMeans::kMaxClusters);
    const Points sample = draw_sample(source, k * KMeans::kSamplesPerCluster);
    std::vector<uint32_t> positions(std::max(sample.size(), kMostStreamBytes / stride_));
    std::iota(positions.begin(), positions.end(), 0);
    const KMeans kmeans(build_.codec, sample, std::span(positions).first(sample.size()), k);

    std::vector<Bucket> parts(k);
    for (Bucket& part : parts) part.points = std::make_unique<Spool>(build_.spools);
    const std::optional<Record> commonest = find_commonest(sample);
    ListChain copies(lists_, build_.shape(), Kind::kCopies);
    Points owner(build_.shape());
    uint8_t owner_label = 0;

    struct Batch {
      Points points;
      std::vector<uint8_t> labels;
    };
    uint64_t loaded = 0;
    const auto load = [&](Batch& batch) {
      const size_t count =
          std::min<uint64_t>(kMostStreamBytes / stride_, source.size() / stride_ - loaded);
      batch.points.resize(count);
      batch.labels.resize(count);
      if (count > 0) batch.points.load(source, loaded, count);
      loaded += count;
      return divide_up(count, kPointsPerTask);
    };
    const auto label = [&](Batch& batch, size_t task, size_t) {
      const size_t first = task * kPointsPerTask;
      const size_t count = std::min(kPointsPerTask, batch.points.size() - first);
      if (!bucket.defeats_kmeans) {
        return kmeans.assign(batch.points, std::span(positions).subspan(first, count),
                             &batch.labels[first]);
      }
      // Salted, or a second such split would repeat the first.
      for (size_t i = first; i < first + count; ++i) {
        batch.labels[i] = Random(hash_vector(batch.points[i]) + source.size()).below(k);
      }
    };
    const auto save = [&](Batch& batch) {
      for (size_t i = 0; i < batch.points.size(); ++i) {
        const Record point = batch.points[i];
        if (!commonest || !point.has_same_vector(*commonest)) {
          parts[batch.labels[i]].points->append(point.bytes(), stride_);
        } else if (owner.size() == 0) {
          owner.resize(1);
          owner.set(0, point);
          owner_label = batch.labels[i];
          copies.set_vector(point);
        } else {
          copies.add(point.row(0));
          ++done_;
        }
      }
    };
    build_.pipeline(Batch{Points(build_.shape()), {}}, load, label, save);

    if (owner.size() > 0) {
      if (const Id first = copies.finish(); first != kNoId) owner.edit(0).header().next = first;
      owner.append_to(*parts[owner_label].points);
    }
    for (Bucket& part : parts) part.defeats_kmeans = part.points->size() * 100 > source.size() * 99;
    push(parts);
  }

  // Large parts go on top, so that the small ones come in runs, which fill batches.
  void push(std::vector<Bucket>& parts) {
    std::ranges::stable_partition(parts, [&](const Bucket& part) { return is_small(part); });
    for (Bucket& part : parts) {
      part.points->rest();
      if (part.points->size() > 0) stack_.push_back(std::move(part));
    }
  }

  BuildContext& build_;
  Clusters& clusters_;
  Spool& lists_;
  size_t stride_;
  uint64_t total_;
  size_t max_cluster_;
  uint64_t done_ = 0;
  std::vector<Bucket> stack_;
  Random random_{0};
};

}  // namespace

void partition(BuildContext& build, std::unique_ptr<Spool> points, std::unique_ptr<Spool> listed,
               Clusters& clusters, Spool& lists) {
  const uint64_t total = (points->size() + listed->size()) / Points::stride_for(build.shape());
  if (total == 0) return;
  build.report(CORE_PHASE_PARTITION, 0, total);
  Partitioner partitioner(build, clusters, lists, total);
  partitioner.run(std::move(points));
  partitioner.run(std::move(listed));
  clusters.close_graph();
}

}  // namespace pgdisk
