#include "learn/learn.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "base/random.h"
#include "graph/key_walk.h"
#include "layout/query_sample.h"
#include "learn/edge_learner.h"
#include "learn/row_survey.h"
#include "search/calibrator.h"
#include "types/core_costs.h"

namespace pgdisk {
namespace {

// As for a build.
constexpr size_t kLeastMemory = size_t{16} << 20;
constexpr size_t kMemoryPerThread = size_t{2} << 20;
// No search of a smaller graph takes long.
constexpr size_t kLeastNodes = 2048;

// Rows serve as queries within runs of nodes, which bounds the comparisons for each node at about
// what a build makes.
constexpr size_t kMostNodesInRun = 65536;
constexpr size_t kNodesPerOwnQuery = 10;

// A graph needs no help if short searches for so many of its rows find this share of what long ones
// do.
constexpr size_t kProbes = 32;
constexpr size_t kProbedRows = 10;
constexpr size_t kShortPool = 20;
constexpr size_t kLongPool = 160;
constexpr double kAmpleRecall = 0.95;

// A sample's query is compared with every node if that takes no longer than a hard search.
constexpr double kMostHopsForComparing = 1000;
constexpr size_t kMostNodesCompared = size_t{1} << 19;
constexpr size_t kPoolWithoutComparing = 4 * kResultsPerQuery;

// What an index keeps of a sample: under a sixth of its own size, once it has any.
constexpr size_t kNodesPerKeptQuery = 4;
constexpr size_t kLeastKeptQueries = 1000;
constexpr size_t kQueriesPerHeldOut = 5;
constexpr size_t kMostHeldOut = 500;

std::span<Id> results_of(Results& results, size_t query) {
  return std::span(results).subspan(query * kResultsPerQuery, kResultsPerQuery);
}

class Learner {
 public:
  Learner(Index& index, LearningBudget budget)
      : index_(index),
        memory_bytes_(std::max(budget.memory_bytes, kLeastMemory)),
        batch_size_(std::min<size_t>(
            memory_bytes_ / 2 / ResultFinder::bytes_per_query(index.shape()), size_t{1} << 16)),
        survey_(index),
        finder_(index, survey_.mean,
                std::clamp<size_t>(budget.threads, 1, memory_bytes_ / kMemoryPerThread)) {}

  // False if there was nothing to learn.
  bool run(QuerySource sample, size_t sample_size) {
    const bool by_inner_product = index_.shape().metric.scores_by_inner_product();
    const bool uses_rows = by_inner_product && survey_.has_uneven_norms;
    if (!uses_rows && sample_size == 0) return false;
    if (by_inner_product) fit_filter(index_, survey_, memory_bytes_);

    index_.for_each_root([&](const GraphRoot& root) {
      if (!root.has(Part::kNodes) || root[Part::kNodes] < kLeastNodes) return;
      if (uses_rows) learn_from_rows(root);
      // Any key may be searched with any query. This bounds the work for many small ones.
      learn_from_sample(root, sample, std::min<size_t>(sample_size, root[Part::kNodes]));
    });
    return true;
  }

 private:
  // Shows the live nodes in runs of this length, until `use` returns false. After a build, those
  // of a run are near one another.
  void for_each_run(const GraphRoot& root, size_t length,
                    FunctionRef<bool(std::span<const Id>)> use) {
    std::vector<Id> run;
    const auto add = [&](Record record) {
      if (record.is_live_node()) run.push_back(record.id());
    };
    Sweep sweep(index_.store());
    LinkCursor ring(index_.store(), root, Part::kRing);
    const auto read_more = [&] {
      if (index_.shape().has_keys()) return ring.next(add);
      if (!sweep.next()) return false;
      for (size_t i = 0; i < sweep.size(); ++i) add(sweep[i]);
      return true;
    };
    do {
      run.clear();
      while (run.size() < length && read_more()) {
      }
    } while (!run.empty() && use(run) && run.size() >= length);
  }

  // The mean is in every row, so with it every query would find the same ones.
  bool row_as_query(Id id, simd::Aligned<float>& point) {
    const LockedRecord node = index_.store().read(id);
    if (!node->is_live_node()) return false;
    point.resize(survey_.mean.size());
    decode_vector(index_.codec(), node.record, point.data());
    return std::isnormal(
        simd::subtract(point.data(), 1, survey_.mean.data(), point.size(), point.data()));
  }

  bool is_hard_to_search(const GraphRoot& root, std::span<const Id> nodes) {
    simd::Aligned<float> point;
    size_t missed = 0;
    for (size_t probe = 0; probe < kProbes; ++probe) {
      if (!row_as_query(nodes[probe * nodes.size() / kProbes], point)) continue;
      std::array<Id, kProbedRows> found;
      found.fill(kNoId);
      finder_.search(point.data(), root, kShortPool, found);
      std::array<Id, kProbedRows> best = found;
      finder_.search(point.data(), root, kLongPool, best);
      for (const Id id : best) missed += std::ranges::contains(found, id) ? 0 : 1;
    }
    return static_cast<double>(missed) > (1 - kAmpleRecall) * kProbes * kProbedRows;
  }

  void learn_from_rows(const GraphRoot& root) {
    const size_t nodes = root[Part::kNodes];
    const size_t runs =
        divide_up(nodes, std::min(kMostNodesInRun, batch_size_ * kNodesPerOwnQuery));
    // The count of nodes is an estimate, and a short last run would be of little use.
    for_each_run(root, nodes / runs + nodes / runs / 16, [&](std::span<const Id> run) {
      if (run.size() < kLeastNodes / 2 || !is_hard_to_search(root, run)) return true;
      const size_t count = run.size() / kNodesPerOwnQuery;
      const auto query = [&](size_t number, simd::Aligned<float>& point) {
        return row_as_query(run[number * kNodesPerOwnQuery], point);
      };
      Results results = finder_.compare(query, count, run);
      if (runs > 1) search_each(query, root, kResultsPerQuery, results);
      link(results);
      return true;
    });
  }

  void learn_from_sample(const GraphRoot& root, QuerySource sample, size_t size) {
    const Shape& shape = index_.shape();
    const size_t most_compared =
        std::min(kMostNodesCompared,
                 static_cast<size_t>(kMostHopsForComparing * core_hop_time(shape.source_dims) /
                                     ResultFinder::comparison_time(shape)));
    std::vector<Id> nodes;
    if (size > 0 && root[Part::kNodes] <= most_compared) {
      for_each_run(root, most_compared, [&](std::span<const Id> run) {
        nodes.assign(run.begin(), run.end());
        return false;
      });
    }

    for (size_t first = 0; first < size; first += batch_size_) {
      const auto query = [&](size_t number, simd::Aligned<float>& point) {
        return sample(first + number, point);
      };
      const size_t count = std::min(batch_size_, size - first);
      Results results = nodes.empty() ? Results(count * kResultsPerQuery, kNoId)
                                      : finder_.compare(query, count, nodes);
      // Comparing goes by rounded vectors, which cannot tell close rows apart.
      search_each(query, root, nodes.empty() ? kPoolWithoutComparing : kResultsPerQuery, results);
      link(results);
    }
  }

  void search_each(QuerySource query, const GraphRoot& root, size_t pool, Results& results) {
    simd::Aligned<float> point;
    for (size_t number = 0; number < results.size() / kResultsPerQuery; ++number) {
      if (query(number, point)) {
        finder_.search(point.data(), root, pool, results_of(results, number));
      } else {
        std::ranges::fill(results_of(results, number), kNoId);
      }
    }
  }

  void link(const Results& results) {
    if (!edges_) edges_.emplace(index_, memory_bytes_ / 8);
    edges_->link(results);
  }

  Index& index_;
  size_t memory_bytes_;
  size_t batch_size_;  // in queries
  RowSurvey survey_;
  ResultFinder finder_;
  std::optional<EdgeLearner> edges_;
};

// Comes last, so that what was cut short is done again.
void note_learning(Index& index) {
  Metapage::edit(index.pages(), [](Metapage& meta) { meta.learned_records = meta.live_records; });
}

// The positions of up to `most` of the vectors that have a point, in random order.
std::vector<uint32_t> choose_queries(Index& index, std::span<const void* const> queries,
                                     size_t most, size_t* usable) {
  std::vector<uint32_t> chosen;
  simd::Aligned<float> point;
  Random random(0);
  for (size_t i = 0; i < queries.size(); ++i) {
    index.pages().yield();
    if (index.codec().space().map(queries[i], Role::kQuery, point) != Placement::kInGraph) continue;
    const size_t place = random.below(++*usable);
    if (chosen.size() < most) {
      chosen.push_back(i);
      std::swap(chosen[place], chosen.back());
    } else if (place < most) {
      chosen[place] = i;
    }
  }
  return chosen;
}

}  // namespace

size_t learn_sample(Index& index, std::span<const void* const> queries, LearningBudget budget) {
  if (!index.meta().has_row_table()) return 0;
  size_t usable = 0;
  const std::vector<uint32_t> chosen = choose_queries(
      index, queries, std::max(budget.memory_bytes, kLeastMemory) / 16 / sizeof(uint32_t), &usable);
  if (usable == 0) return 0;
  const auto map = [&](size_t number, simd::Aligned<float>& point) {
    index.codec().space().map(queries[chosen[number]], Role::kQuery, point);
    return true;
  };

  const size_t held_out = std::min(chosen.size() / kQueriesPerHeldOut, kMostHeldOut);
  if (index.meta().live_records >= kLeastNodes) {
    Learner(index, budget)
        .run([&](size_t i, simd::Aligned<float>& point) { return map(held_out + i, point); },
             chosen.size() - held_out);
  }
  const size_t kept =
      std::min({chosen.size(), QuerySample::capacity(index.shape()),
                std::max(index.meta().live_records / kNodesPerKeptQuery, kLeastKeptQueries)});
  QuerySample::replace(index, kept, held_out,
                       [&](size_t i, simd::Aligned<float>& point) { map(i, point); });
  calibrate(index);
  note_learning(index);
  return usable;
}

bool should_learn_again(const Metapage& meta, Occasion occasion) {
  const double least_new_share = occasion == Occasion::kMerge ? 0.5 : 0.25;
  return meta.has_row_table() && meta.live_records >= kLeastNodes &&
         (meta.shape.metric.scores_by_inner_product() || meta.sample_root != 0) &&
         meta.learned_records <= (1 - least_new_share) * meta.live_records;
}

bool learn_again(Index& index, Occasion occasion, LearningBudget budget) {
  index.refresh();
  if (!should_learn_again(index.meta(), occasion)) return false;
  const QuerySample sample(index);
  const auto read = [&](size_t number, simd::Aligned<float>& point) {
    return sample.read(sample.held_out() + number, point);
  };
  const bool has_learned = Learner(index, budget).run(read, sample.size() - sample.held_out());
  if (has_learned) calibrate(index);
  note_learning(index);
  return has_learned;
}

void count_replaced_records(Index& index, uint64_t count) {
  if (index.meta().learned_records == 0 || count == 0) return;
  Metapage::edit(index.pages(), [&](Metapage& meta) {
    meta.learned_records -= std::min<uint64_t>(meta.learned_records, count);
  });
}

}  // namespace pgdisk
