#include "search/calibrator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/random.h"
#include "base/top_k.h"
#include "layout/query_sample.h"
#include "search/miss_model.h"
#include "types/core_costs.h"

namespace pgdisk {
namespace {

// A smaller graph is soon searched by a pass, whatever the model says.
constexpr uint32_t kLeastNodes = 2048;

// So many trials show the share missed at the usual target to within about a fifth.
constexpr size_t kAmpleTrials = 256;
// A sample that holds out fewer queries says less than the rows do.
constexpr size_t kLeastHeldOut = 20;
// Earlier trials lose a factor of e in weight while this share of the rows changes.
constexpr double kMemory = 0.5;

// Budgets, in hops. A build takes as long as some ten hops for each row, and a merge longer.
constexpr double kHopsPerBuiltRow = 0.25;
// Hard data makes for few trials, and is where their length matters most. Its builds are slow too.
constexpr size_t kLeastTrials = 12;
constexpr double kBudgetsForLeastTrials = 8;
constexpr double kHopsForSample = 500'000;
constexpr double kHopsPerChangedRow = 0.5;
constexpr double kLeastChangesPerTrial = 128;
constexpr double kLeastHops = 1000;
// Even a page that the kernel has in memory takes so many hops' time to read.
constexpr double kHopsPerPageRead = 4;

// A trial notes where searches for these shares would end, and then goes on to the last, whose rows
// it takes for the true ones.
constexpr float kUsualShare = 1 - CORE_DEFAULT_TARGET_RECALL;
constexpr std::array kMissedShares = {0.08F, kUsualShare, 0.01F, 0.001F};

constexpr size_t kSearchBytes = size_t{2} << 20;
constexpr int kDrawsPerTrial = 8;

class Trials {
 public:
  explicit Trials(Index& index, uint64_t seed = 0)
      : index_(index),
        scorer_(index.shape()),
        search_(index.store(), scorer_),
        sample_(index),
        point_(index.shape().dims),
        random_(seed ^ uint64_t{index.meta().live_records} << 32) {}

  bool is_by_sample() const { return sample_.held_out() >= kLeastHeldOut; }

  // Returns what up to `count` of them showed. The last is cut short when the budget is spent.
  Calibration run(size_t count, double budget) {
    result_.is_by_sample = is_by_sample() ? 1 : 0;
    const size_t queries = is_by_sample() ? sample_.held_out() : SIZE_MAX;
    const size_t first = random_.below(queries);
    for (size_t tried = 0; tried < std::min(count, queries) && hops() < budget; ++tried) {
      index_.pages().yield();
      // A query of the sample has no key, and takes a row's.
      const std::optional<CoreRow> row = draw_row();
      if (!row) continue;
      if (!is_by_sample()) {
        try_point(*row, budget);
      } else if (sample_.read((first + tried) % queries, point_)) {
        try_point(0, budget);
      }
    }
    return result_;
  }

 private:
  struct Stop {
    uint64_t steps;
    float predicted_share;
  };

  double hops() const {
    return static_cast<double>(search_.hops()) +
           kHopsPerPageRead * static_cast<double>(search_.misses());
  }

  // Sets point_ and root_.
  std::optional<CoreRow> draw_row() {
    RecordStore& store = index_.store();
    for (int draw = 0; draw < kDrawsPerTrial; ++draw) {
      CoreRow row = 0;
      CoreKey key = 0;
      {
        const LockedRecord node = store.read(random_.below(store.id_limit()));
        if (!node->is_live_node()) continue;
        row = std::max(node->row(0), node->row(1));
        key = node->key();
        index_.codec().decode(node.record, point_.data());
      }
      root_ = index_.find_root(key);
      if (row != 0 && root_.has(Part::kNodes) && root_[Part::kNodes] >= kLeastNodes) return row;
    }
    return {};
  }

  void try_point(CoreRow held_out, double hop_limit) {
    scorer_.aim_at_query(index_, point_.data());
    // A beam that widened for pages on disk would not be the search that most queries make.
    search_.start({.graphs = {&root_, 1},
                   .width = 2,
                   .rounding_margin = 0,
                   .memory_bytes = kSearchBytes,
                   .held_out = held_out,
                   .watches = true});
    search_.frontier().set_margin(kQueryMargin);
    held_out_ = held_out;
    nearest_.reset(Calibration::kRows);

    std::vector<Stop> stops;
    for (const float share : kMissedShares) {
      const std::optional<Stop> stop = search_until(share, hop_limit);
      if (!stop) break;
      if (share == kUsualShare) {
        result_.trials += 1;
        result_.steps += static_cast<float>(stop->steps);
      }
      if (stops.empty() || stop->steps > stops.back().steps) stops.push_back(*stop);
    }
    // A search shows what an earlier stop missed only if it has gone well beyond it.
    if (!stops.empty()) go_on_until(2 * stops.front().steps, hop_limit);
    for (const Stop stop : stops) {
      if (2 * stop.steps <= search_.steps()) count_misses(stop);
    }
  }

  bool step(float bound) {
    return search_.step(bound, [&](Record record, Score score) {
      if (!record.is_live_node() || record.row_count() == 0) return;
      if (held_out_ != 0 && record.find_row(held_out_) < record.row_capacity()) return;
      nearest_.offer(Ranked(score.value, search_.steps()));
    });
  }

  bool may_go_on(double hop_limit) const {
    return hops() < hop_limit && !search_.frontier().is_out_of_memory();
  }

  void go_on_until(uint64_t steps, double hop_limit) {
    while (search_.steps() < steps && may_go_on(hop_limit) && step(kInfinity)) {
    }
  }

  // As a query would, but with no correction. Empty if it gives up.
  std::optional<Stop> search_until(float share, double hop_limit) {
    while (!nearest_.is_full()) {
      if (!may_go_on(hop_limit) || !step(kInfinity)) return {};
    }
    for (float least = -kInfinity; may_go_on(hop_limit);) {
      std::array<float, Calibration::kRows> scores;
      std::ranges::transform(nearest_.unordered(), scores.begin(), &Ranked::value);
      MissModel model(search_, index_.shape().metric, scores.size());
      model.add_rows(scores, scores.size());
      const float bound = model.bound_for(share, std::max(least, nearest_.bound().value()));

      const uint64_t first = search_.steps();
      while (search_.steps() < MissModel::holds_until(first) && may_go_on(hop_limit) &&
             step(bound)) {
      }
      if (search_.steps() > first || search_.look_elsewhere()) continue;
      const std::optional<float> further = model.bound_after(bound, share);
      if (!further) return Stop{first, model.missed_share(bound)};
      least = *further;
    }
    return {};
  }

  void count_misses(Stop stop) {
    Calibration::Misses& misses = result_.misses[Calibration::length_of(stop.steps)];
    misses.predicted += stop.predicted_share * Calibration::kRows;
    for (const Ranked row : nearest_.unordered()) misses.observed += row.tag() > stop.steps ? 1 : 0;
  }

  Index& index_;
  Scorer scorer_;
  BeamSearch search_;
  QuerySample sample_;
  simd::Aligned<float> point_;
  GraphRoot root_{0};
  Random random_;
  CoreRow held_out_ = 0;
  TopK<Ranked> nearest_;  // tagged with the step that found each
  Calibration result_{};
};

bool is_worth_calibrating(const Metapage& meta) {
  return meta.has_row_table() && meta.live_records >= kLeastNodes;
}

void add_trials(Index& index, double kept_share, const Calibration& trials) {
  Metapage::edit(index.pages(), [&](Metapage& meta) {
    Calibration& stored = meta.calibration;
    const bool is_comparable = stored.is_by_sample == trials.is_by_sample;
    stored.blend(is_comparable ? static_cast<float>(kept_share) : 0, trials);
  });
}

}  // namespace

void calibrate(Index& index) {
  index.refresh();
  if (!is_worth_calibrating(index.meta())) return;
  Trials trials(index);
  const double budget =
      trials.is_by_sample() ? kHopsForSample : kHopsPerBuiltRow * index.meta().live_records;
  Calibration result = trials.run(kAmpleTrials, budget);
  if (const auto done = static_cast<size_t>(result.trials);
      done < kLeastTrials && !trials.is_by_sample()) {
    result = trials.run(kLeastTrials - done, kBudgetsForLeastTrials * budget);
  }
  add_trials(index, 0, result);
}

void recalibrate(Index& index, uint64_t changed_rows, uint64_t seed) {
  if (changed_rows > 1) index.refresh();
  if (!is_worth_calibrating(index.meta())) return;
  const double memory = kMemory * index.meta().live_records;
  const double period = std::max(kLeastChangesPerTrial, memory / kAmpleTrials);
  if (Random(~seed).below(static_cast<uint64_t>(period)) >= changed_rows) return;

  const double changed = std::max(static_cast<double>(changed_rows), period);
  const size_t count = std::min(static_cast<size_t>(changed / period), kAmpleTrials);
  const double budget =
      changed_rows == 1 ? kLeastHops : std::max(kHopsPerChangedRow * changed, kLeastHops);
  add_trials(index, std::exp(-changed / memory), Trials(index, seed).run(count, budget));
}

}  // namespace pgdisk
