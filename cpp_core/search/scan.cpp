#include "search/scan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "types/core_costs.h"

namespace pgdisk {
namespace {

// In sixteenths of CoreQuery::memory_bytes. All four can be full at once.
enum Share : uint8_t {
  kGraphShare = 8,
  kCollectorShare = 5,
  kBatchShare = 1,
  kRemainderShare = 2,  // for the pass's best records, or else a walk along the lists
};
static_assert(kGraphShare + kCollectorShare + kBatchShare + kRemainderShare == 16);

size_t memory_for(Share share, const CoreQuery& query) { return query.memory_bytes / 16 * share; }

}  // namespace

Scan::Scan(const CorePages& pages, const CoreScanHost& host)
    : index_(pages),
      scope_(index_),
      scorer_(index_.shape()),
      pending_(host, pages.guard, index_.shape().metric),
      sorter_(host, pages.guard),
      collector_(pending_, scorer_),
      ordering_(pending_, collector_),
      graph_(index_, scope_, scorer_, collector_),
      pass_(index_, scope_, collector_, sorter_),
      codes_(index_, scope_, collector_, sorter_, filter_),
      choice_(index_, scope_, filter_),
      tied_(index_, pending_) {}

CoreScanCounts Scan::counts() const {
  CoreScanCounts counts = counts_;
  counts.hops = graph_.hops();
  counts.pages_read = index_.pages().locks_taken();
  counts.pages_missed = misses();
  counts.rechecks = pending_.rechecks();
  counts.sequential_passes = pass_.passes() + tied_.passes() + codes_.counts().passes;
  counts.rows_ranked = codes_.counts().rows_ranked + graph_.rows_ranked();
  counts.searches_filtered = codes_.counts().filtered_searches;

  const int dims = index_.shape().source_dims;
  const auto vector_bytes = static_cast<double>(index_.codec().space().source_bytes());
  const uint64_t records_swept = pass_.records_swept() + tied_.records_swept();
  counts.time = static_cast<double>(counts.hops) * core_hop_time(dims) +
                static_cast<double>(records_swept) * core_pass_time_per_record(dims) +
                static_cast<double>(counts.rechecks) * core_recheck_time(dims, vector_bytes) +
                static_cast<double>(graph_.rows_ranked()) * core_code_time(dims) + codes_.time();
  return counts;
}

void Scan::start(const CoreQuery& query) {
  if (!std::exchange(is_fresh_, false)) index_.refresh();
  query_ = query;
  scope_.start(query);
  source_ = nullptr;
  wanted_ = WantedRows(query, index_.shape().metric);
  collector_.start(query, memory_for(kCollectorShare, query));
  ordering_.start(query, wanted_, memory_for(kBatchShare, query));
  batch_.clear();
  batch_position_ = 0;
  last_returned_ = last_used_ = INT64_MIN;
  at_start_ = counts();
  filter_.start(has_codes() ? query.filter : nullptr, index_.pages().guard(),
                memory_for(kRemainderShare, query) / 2);
  choice_.start(query);

  const Placement placement = index_.codec().space().map(query.vector, Role::kQuery, point_);
  const bool is_extreme = placement == Placement::kExtreme;
  const bool has_rows_to_rank =
      (placement == Placement::kInGraph || is_extreme) &&
      (wanted_.has_numbers() || (is_extreme && wanted_.contains(kNanKey)));
  if (!has_rows_to_rank) {
    start_tied_rows(placement);
  } else if (is_extreme || query.order == CORE_ORDER_EXACT) {
    start_last_source(false);
    sort_remaining_rows();
  } else {
    start_gathering();
  }
}

void Scan::start_gathering() {
  stage_ = Stage::kGathering;
  scorer_.aim_at_query(index_, point_.data());
  start_last_source(true);

  // However many rows are expected, few may lie within a cutoff.
  CoreQuery search = query_;
  if (wanted_.has_cutoff()) {
    search.expected_rows = std::min<uint64_t>(search.expected_rows, kUsualRowCount);
  }
  const bool prefers_pass = scope_.prefers_pass(search);
  if (weigh_filter(prefers_pass)) return;
  if (prefers_pass) return take_last_source();

  codes_.leave_out(graph_.frontier());
  pass_.leave_out(graph_.frontier());
  source_ = &graph_;
  if (!graph_.start(search, point_.data(), memory_for(kGraphShare, query_))) source_ = last_source_;
}

void Scan::start_last_source(bool is_scored) {
  const size_t memory_bytes = memory_for(kRemainderShare, query_);
  if (has_codes()) {
    codes_.start(is_scored ? point_.data() : nullptr,
                 filter_.has_filter() ? memory_bytes / 2 : memory_bytes);
  }
  last_source_ = &codes_;
  if (has_codes() && scope_.is_whole_index()) return;
  last_source_ = &pass_;
  pass_.start(is_scored, filter_.has_filter() ? memory_bytes / 2 : memory_bytes);
}

// True if the scan takes the filter's rows from now on. Those cannot follow a pass over records,
// since neither source knows which rows the other gave.
bool Scan::weigh_filter(bool has_left_graph) {
  if (!filter_.has_filter() || source_ == &pass_) return false;
  if (codes_.is_filtered()) return true;
  const CoreScanCounts now = counts();
  const auto reads = static_cast<double>(now.pages_read - at_start_.pages_read);
  const auto missed = static_cast<double>(now.pages_missed - at_start_.pages_missed);
  if (choice_.prefers_filter(
          {.time = now.time - at_start_.time + missed * CORE_PAGE_READ_TIME,
           .missed_share = std::min(missed / (reads + 1), 1.0),
           .has_left_graph = has_left_graph,
           .has_made_pass = now.sequential_passes > at_start_.sequential_passes})) {
    take_filter();
  }
  return codes_.is_filtered();
}

// A graph search that has not begun needs only the memory that it starts with.
void Scan::take_last_source() {
  constexpr size_t kIdleGraphBytes = size_t{96} << 10;
  const size_t graph_bytes = memory_for(kGraphShare, query_);
  source_ = last_source_;
  if (has_codes() && graph_.hops() == at_start_.hops && graph_bytes > 2 * kIdleGraphBytes) {
    codes_.set_memory(graph_bytes - kIdleGraphBytes);
  }
}

void Scan::take_filter() {
  last_source_ = &codes_;
  take_last_source();
  codes_.keep_to_filter();
  ordering_.expect_at_most(static_cast<uint64_t>(std::round(choice_.rows_to_pass())));
}

void Scan::start_tied_rows(Placement query) {
  stage_ = Stage::kTiedRows;
  tied_.start(query, wanted_, memory_for(kRemainderShare, query_));
  if (!index_.shape().has_keys()) return;

  stage_ = Stage::kDone;
  tied_.for_each_row(scope_, [&](Key key, CoreRow row) {
    if (std::exchange(stage_, Stage::kSortedRows) == Stage::kDone) sorter_.begin();
    sorter_.put(key, row);
  });
  if (stage_ == Stage::kSortedRows) sorter_.finish();
}

CoreRow Scan::next(bool previous_used) {
  if (previous_used) last_used_ = last_returned_;
  if (source_ == &graph_ && choice_.has_returned_rows()) {
    graph_.effort().note_row(to_bound(last_returned_), previous_used);
  }
  for (;;) {
    while (batch_position_ == batch_.size()) {
      if (!fill_batch()) return 0;
    }
    const PendingRow& found = batch_[batch_position_++];
    // A row that may not be a number has been rechecked.
    if (found.is_exact() && !wanted_.contains(found.high)) continue;
    if (query_.order == CORE_ORDER_STRICT && found.high < last_used_) {
      ++counts_.rows_dropped;
      continue;
    }
    last_returned_ = found.high;
    choice_.count_returned_row();
    return found.row;
  }
}

bool Scan::fill_batch() {
  batch_.clear();
  batch_position_ = 0;
  if (stage_ == Stage::kGathering) settle_batch();
  if (!batch_.empty()) return true;

  if (stage_ == Stage::kSortedRows && !sorter_.empty()) {
    const PendingRow& found =
        batch_.emplace_back(PendingRow{{sorter_.key(), sorter_.key()}, sorter_.value()});
    // A filter or a walk may have given the row more than once.
    while (!sorter_.empty() && sorter_.value() == found.row) sorter_.advance();
  } else if (stage_ != Stage::kTiedRows || !tied_.next(batch_)) {
    stage_ = Stage::kDone;
  }
  return stage_ != Stage::kDone;
}

void Scan::settle_batch() {
  using enum Ordering::Outcome;
  if (choice_.has_returned_rows()) weigh_filter(source_ != &graph_);
  ordering_.begin_batch();
  Ordering::Outcome outcome = kGatherAgain;
  while (outcome == kGatherAgain) {
    gather(ordering_.rows_to_gather());
    if (stage_ != Stage::kGathering) return;
    outcome = ordering_.try_to_settle(misses() > at_start_.pages_missed, batch_);
  }
  // No batch before held a NaN or a NULL, so the lists repeat no row.
  if (outcome == kReachedCutoff) start_tied_rows(Placement::kInGraph);
  if (!query_.resume) stage_ = Stage::kDone;
}

void Scan::gather(Batch batch) {
  for (bool done = false; !done && stage_ == Stage::kGathering;) {
    done = source_->gather(batch);
    if (!done) change_source();
    if (stage_ == Stage::kGathering && collector_.is_full()) sort_remaining_rows();
  }
}

void Scan::change_source() {
  if (weigh_filter(true)) return;
  take_last_source();
  if (graph_.effort().can_afford_pass()) return;
  if (filter_.has_filter()) return take_filter();
  stage_ = Stage::kDone;
  ++counts_.searches_abandoned;
}

void Scan::sort_remaining_rows() {
  stage_ = Stage::kSortedRows;
  // Every row that is left costs an exact distance now, which is more than the filter takes for it.
  if (filter_.has_filter() && last_source_ == &codes_ && !codes_.is_filtered())
    codes_.keep_to_filter();
  sorter_.begin();
  const auto put = [&](CoreRow row) {
    if (Key key = 0; pending_.exact_key(row, &key) && wanted_.contains(key)) sorter_.put(key, row);
  };
  for (const PendingRow& pending : pending_.rows()) put(pending.row);
  pending_.clear();
  last_source_->for_each_remaining_row(put);
  sorter_.finish();
}

}  // namespace pgdisk
