#include "search/graph_source.h"

#include <array>

#include "search/pass_time.h"

namespace pgdisk {
namespace {

// On hard data, the closer looks after a pass read about so many records too.
constexpr double kLeastMissesBeforePass = 512;

}  // namespace

bool GraphSource::start(const CoreQuery& query, const float* point, size_t memory_bytes) {
  unlinked_.start(point, collector_.deviations(), scorer_.denoised());
  effort_ = EffortPolicy(query, index_.shape(), scope_.pass_time());
  misses_at_start_ = search_.misses();
  cold_pass_time_ = 0;
  const BeamSearch::Settings settings{.graphs = scope_.graphs(),
                                      .width = static_cast<size_t>(query.beam_width),
                                      .rounding_margin = collector_.deviations(),
                                      .memory_bytes = memory_bytes,
                                      .held_out = query.held_out,
                                      .watches = effort_.is_automatic()};
  search_.start(settings);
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
  do {
    collector_.set_pool_size(effort_.pool_size(batch));
    search_.frontier().set_margin(effort_.margin(batch));
    const auto verdict =
        search_to_bound() ? effort_.judge(batch, collector_, search_) : kLeaveGraph;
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
      search_.queue(Ranked(collector_.rank_of_next_list(record, interval), next), record.id());
    }
  };
  const uint64_t most_steps = effort_.most_steps();
  bool worthwhile = effort_.is_graph_worth_trying();
  // The reads under way are finished in any case, since their records are claimed.
  const auto bound = [&] { return worthwhile ? collector_.bound() : -kInfinity; };
  while (search_.step(bound(), visit) || unlinked_.queue_below(bound(), search_)) {
    worthwhile = worthwhile && search_.steps() < most_steps &&
                 !search_.frontier().is_out_of_memory() && !collector_.is_full() &&
                 !has_waited_for_a_pass();
  }
  return worthwhile;
}

// The policy counts steps as if no page were missing. From disk they take longer, while the row
// codes may well be in memory.
bool GraphSource::has_waited_for_a_pass() {
  const auto misses = static_cast<double>(search_.misses() - misses_at_start_);
  if (misses < kLeastMissesBeforePass || index_.row_table() == nullptr ||
      !scope_.is_whole_index() || !effort_.is_automatic()) {
    return false;
  }
  const Metapage& meta = index_.meta();
  const double spent = misses * CORE_PAGE_READ_TIME +
                       static_cast<double>(search_.steps()) * core_hop_time(meta.shape.source_dims);
  if (spent < pass_time(meta) || !effort_.can_afford_pass()) return false;
  if (cold_pass_time_ == 0) {
    const double missing = index_.row_table()->sample_missing_leaves() * meta.row_leaves;
    cold_pass_time_ = pass_time(meta) + missing * CORE_PAGE_READ_TIME;
  }
  return spent >= cold_pass_time_;
}

}  // namespace pgdisk
