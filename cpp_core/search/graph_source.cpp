#include "search/graph_source.h"

#include <algorithm>
#include <array>

#include "search/miss_model.h"
#include "search/pass_time.h"

namespace pgdisk {
namespace {

// Fewer reads than this are too few to be worth asking how much of the row table is in memory.
constexpr double kLeastMissesBeforePass = 512;
// By then a search has seen what share of its records is in memory.
constexpr uint64_t kStepsBeforeForecast = 32;
// Fewer trials tell too little of how long searches take.
constexpr float kLeastTrialsForForecast = 6;
// On data that is hard for the graph, a pass reads a record for about every so many hops saved.
constexpr double kHopsPerCloserLook = 5;

}  // namespace

bool GraphSource::start(const CoreQuery& query, const float* point, size_t memory_bytes) {
  unlinked_.start(point, collector_.code_deviations(), scorer_.denoised());
  effort_.start(query, index_.meta(), scope_.pass_time());
  misses_at_start_ = search_.misses();
  cold_pass_time_ = 0;
  waiting_lists_.clear();
  const BeamSearch::Settings settings{.graphs = scope_.graphs(),
                                      .width = static_cast<size_t>(query.beam_width),
                                      .rounding_margin = collector_.deviations(),
                                      .memory_bytes = memory_bytes,
                                      .held_out = query.held_out,
                                      .watches = effort_.is_automatic()};
  search_.start(settings);
  search_.frontier().set_margin(kQueryMargin);
  if (scope_.graphs().size() > 1) scout(settings);
  return collect_extreme_rows();
}

// No edge joins the graphs, so one whose entry points are poor would never be entered once another
// had set the bound. Each therefore gets a short search of its own first.
void GraphSource::scout(BeamSearch::Settings settings) {
  if (!scout_) scout_.emplace(index_.store(), scorer_);
  settings.watches = false;
  settings.memory_bytes /= 8;
  for (const GraphRoot& root : scope_.graphs()) {
    index_.pages().yield();
    settings.graphs = {&root, 1};
    scout_->start(settings);
    TopK<Ranked> nearest(kUsualRowCount);
    const auto bound = [&] { return nearest.is_full() ? nearest.bound().value() : kInfinity; };
    const auto visit = [&](Record record, Score score) {
      if (record.is_live_node()) nearest.offer(Ranked(score.value, record.id()));
    };
    while (!scout_->frontier().is_out_of_memory() && scout_->step(bound(), visit)) {
    }
    for (const Ranked node : nearest.unordered()) search_.queue(node, node.tag());
  }
}

// Nothing is known of these rows' distances, so every query must look at them.
bool GraphSource::collect_extreme_rows() {
  if (!scope_.is_whole_index()) {
    scope_.for_each_record(std::array{Part::kExtremeRows}, [&](Record list) {
      if (!collector_.is_full() && search_.frontier().claim(list.id())) {
        collector_.add_rows(list, collector_.interval_of(list));
      }
    });
    return true;
  }
  for (Id id = kExtremeRows; id != kNoId && !collector_.is_full();) {
    if (id != kExtremeRows) index_.pages().yield();
    const LockedRecord list = index_.store().read(id);
    const bool is_on_chain = list->kind() == Kind::kExtremeList || list->kind() == Kind::kDeadList;
    // VACUUM may have freed the list after we read the link to it.
    if (!is_on_chain || !search_.frontier().claim(id)) return false;
    collector_.add_rows(list.record, collector_.interval_of(list.record));
    id = list->header().next;
    if (id != kNoId) index_.store().check_reference(id, list->id());
  }
  return true;
}

bool GraphSource::gather(Batch batch) {
  using enum EffortPolicy::Verdict;
  collector_.set_pool_size(effort_.begin_batch(batch));
  search_.watch_at_least(batch.settled + batch.count);
  do {
    const auto verdict = search_to_bound() ? effort_.judge(collector_, search_) : kLeaveGraph;
    if (verdict != kLookFurther) return verdict == kEnough;
  } while (!collector_.is_full());
  return true;
}

// False if it stopped short, because that cost too much.
bool GraphSource::search_to_bound() {
  const auto visit = [&](Record record, Score score) {
    const Interval interval = collector_.interval_of(record, score);
    collector_.add_rows(record, interval);
    const Id next = record.header().next;
    if (next != kNoId && record.kind() != Kind::kHub && record.kind() != Kind::kFree) {
      const Ranked list(collector_.rank_of_next_list(record, interval), next);
      index_.store().check_reference(next, record.id());
      list.value() < collector_.bound() ? search_.queue(list, record.id())
                                        : waiting_lists_.push_back(list);
    }
  };
  bool worthwhile = effort_.is_graph_worth_trying();
  float wanted = kInfinity;
  std::optional<uint64_t> found_at;  // the step at which `wanted` was
  const auto bound = [&] {
    if (!worthwhile) return -kInfinity;
    if (!effort_.is_automatic() || collector_.bound() == kInfinity) return collector_.bound();
    if (!found_at || search_.steps() >= MissModel::holds_until(*found_at)) {
      wanted = effort_.bound(collector_, search_);
      found_at = search_.steps();
    }
    return std::max(wanted, collector_.bound());
  };
  // Only a bound that is up to date may end the search.
  const auto was_bound_stale = [&] {
    return found_at && *std::exchange(found_at, {}) < search_.steps();
  };
  // The reads under way are finished in any case, since their records are claimed.
  while (search_.step(bound(), visit) || was_bound_stale() ||
         (worthwhile && queue_waiting_rows())) {
    worthwhile = worthwhile && !effort_.has_spent_a_pass(search_.steps()) &&
                 !search_.frontier().is_out_of_memory() && !collector_.is_full() &&
                 !has_waited_for_a_pass() && !expects_pass_to_be_quicker();
  }
  return worthwhile;
}

// Copies and unlinked rows lead to no others, and their ranks allow for their errors already. So
// they are read only as far as the last row wanted. False if there are none.
bool GraphSource::queue_waiting_rows() {
  const float bound = collector_.bound();
  const size_t lists = std::erase_if(waiting_lists_, [&](Ranked list) {
    if (list.value() < bound) search_.queue(list, list.tag());
    return list.value() < bound;
  });
  return unlinked_.queue_below(bound, search_) || lists > 0;
}

// The policy counts steps as if no page were missing. From disk they take longer, while the row
// codes may well be in memory.
bool GraphSource::has_waited_for_a_pass() {
  const auto misses = static_cast<double>(search_.misses() - misses_at_start_);
  if (misses < kLeastMissesBeforePass || !may_choose_pass()) return false;
  const Metapage& meta = index_.meta();
  const double spent = misses * CORE_PAGE_READ_TIME +
                       static_cast<double>(search_.steps()) * core_hop_time(meta.shape.source_dims);
  return spent >= pass_time(meta) && spent >= cold_pass_time();
}

// Where searches are long as a rule, it is a waste for each to find that out. And passes that are
// frequent keep the row codes in memory, while rare ones must read them again.
bool GraphSource::expects_pass_to_be_quicker() {
  const Metapage& meta = index_.meta();
  if (search_.steps() != kStepsBeforeForecast ||
      meta.calibration.trials < kLeastTrialsForForecast || !may_choose_pass()) {
    return false;
  }
  const int dims = meta.shape.source_dims;
  const double hops = effort_.target_effort() * meta.calibration.steps / meta.calibration.trials;
  const double wait = CORE_PAGE_READ_TIME *
                      static_cast<double>(search_.misses() - misses_at_start_) /
                      kStepsBeforeForecast;
  const double looks = std::max(core_closer_looks(Calibration::kRows), hops / kHopsPerCloserLook);
  const double saved = (hops - kStepsBeforeForecast) * (core_hop_time(dims) + wait) -
                       looks * (core_look_time(dims) + wait);
  return saved >= pass_time(meta) && saved >= cold_pass_time();
}

bool GraphSource::may_choose_pass() const {
  return index_.meta().has_row_table() && scope_.is_whole_index() && effort_.is_automatic() &&
         effort_.can_afford_pass();
}

double GraphSource::cold_pass_time() {
  if (cold_pass_time_ == 0) {
    const Metapage& meta = index_.meta();
    const double missing = index_.row_table()->sample_missing_leaves();
    cold_pass_time_ = pass_time(meta) + missing * meta.row_leaves * CORE_PAGE_READ_TIME;
  }
  return cold_pass_time_;
}

}  // namespace pgdisk
