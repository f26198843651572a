#include "search/scan.h"

#include <algorithm>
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
      scorer_(index_.shape()),
      pending_(host, pages.guard, index_.shape().metric),
      sorter_(host, pages.guard),
      collector_(pending_, scorer_),
      ordering_(pending_, collector_),
      graph_(index_, scorer_, collector_),
      pass_(index_, collector_, sorter_),
      tied_(index_, pending_) {}

CoreScanCounts Scan::counts() const {
  CoreScanCounts counts = counts_;
  counts.hops = graph_.hops();
  counts.pages_read = index_.pages().locks_taken();
  counts.pages_missed = graph_.misses();
  counts.rechecks = pending_.rechecks();
  counts.sequential_passes = pass_.passes() + tied_.passes();

  const int dims = index_.shape().source_dims;
  const auto vector_bytes = static_cast<double>(index_.codec().space().source_bytes());
  const uint64_t records_swept = pass_.records_swept() + tied_.records_swept();
  counts.time = static_cast<double>(counts.hops) * core_hop_time(dims) +
                static_cast<double>(records_swept) * core_pass_time_per_record(dims) +
                static_cast<double>(counts.rechecks) * core_recheck_time(dims, vector_bytes);
  return counts;
}

void Scan::start(const CoreQuery& query) {
  if (!std::exchange(is_fresh_, false)) index_.refresh();
  query_ = query;
  wanted_ = WantedRows(query, index_.shape().metric);
  collector_.start(query, memory_for(kCollectorShare, query));
  ordering_.start(query, wanted_, memory_for(kBatchShare, query));
  batch_.clear();
  batch_position_ = 0;
  last_returned_ = last_used_ = INT64_MIN;
  misses_at_start_ = graph_.misses();

  const Placement placement = index_.codec().space().map(query.vector, Role::kQuery, point_);
  const bool is_extreme = placement == Placement::kExtreme;
  const bool has_rows_to_rank =
      (placement == Placement::kInGraph || is_extreme) &&
      (wanted_.has_numbers() || (is_extreme && wanted_.contains(kNanKey)));
  if (!has_rows_to_rank) {
    start_tied_rows(placement);
  } else if (is_extreme || query.order == CORE_ORDER_EXACT) {
    pass_.start(nullptr, 0);
    sort_remaining_rows();
  } else {
    start_gathering();
  }
}

void Scan::start_gathering() {
  stage_ = Stage::kGathering;
  scorer_.aim_at_query(index_.codec(), point_.data());
  pass_.start(&graph_.frontier(), memory_for(kRemainderShare, query_));

  // However many rows are expected, few may lie within a cutoff.
  CoreQuery search = query_;
  if (wanted_.has_cutoff()) {
    search.expected_rows = std::min<uint64_t>(search.expected_rows, kUsualRowCount);
  }
  source_ = &graph_;
  if (!graph_.start(search, memory_for(kGraphShare, query_))) source_ = last_source_;
}

void Scan::start_tied_rows(Placement query) {
  stage_ = Stage::kTiedRows;
  tied_.start(query, wanted_, memory_for(kRemainderShare, query_));
}

CoreRow Scan::next(bool previous_used) {
  if (previous_used) last_used_ = last_returned_;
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
    return found.row;
  }
}

bool Scan::fill_batch() {
  batch_.clear();
  batch_position_ = 0;
  if (stage_ == Stage::kGathering) settle_batch();
  if (!batch_.empty()) return true;

  if (stage_ == Stage::kSortedRows && !sorter_.empty()) {
    batch_.push_back({{sorter_.key(), sorter_.key()}, sorter_.value()});
    sorter_.advance();
  } else if (stage_ != Stage::kTiedRows || !tied_.next(batch_)) {
    stage_ = Stage::kDone;
  }
  return stage_ != Stage::kDone;
}

void Scan::settle_batch() {
  using enum Ordering::Outcome;
  ordering_.begin_batch();
  Ordering::Outcome outcome = kGatherAgain;
  while (outcome == kGatherAgain) {
    gather(ordering_.rows_to_gather());
    if (stage_ != Stage::kGathering) return;
    outcome = ordering_.try_to_settle(graph_.misses() > misses_at_start_, batch_);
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
  source_ = last_source_;
  if (graph_.effort().can_afford_pass()) return;
  stage_ = Stage::kDone;
  ++counts_.searches_abandoned;
}

void Scan::sort_remaining_rows() {
  stage_ = Stage::kSortedRows;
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
