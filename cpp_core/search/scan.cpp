#include "search/scan.h"

#include <utility>

namespace pgdisk {

Scan::Scan(const CorePages& pages, const CoreScanHost& host)
    : index_(pages),
      scorer_(index_.shape()),
      pending_(host, pages.guard, index_.shape().metric),
      sorter_(host, pages.guard),
      collector_(pending_, scorer_),
      ordering_(pending_),
      graph_(index_, scorer_, collector_),
      pass_(index_, collector_, sorter_) {}

CoreScanCounts Scan::counts() const {
  CoreScanCounts counts = counts_;
  counts.hops = graph_.hops();
  counts.pages_read = index_.pages().locks_taken();
  counts.pages_missed = graph_.misses();
  counts.rechecks = pending_.rechecks();
  counts.sequential_passes += pass_.passes();
  return counts;
}

void Scan::start(const CoreQuery& query) {
  if (!std::exchange(is_fresh_, false)) index_.refresh();
  query_ = query;
  collector_.start(query, query.memory_bytes);
  ordering_.start(query, query.memory_bytes);
  batch_.clear();
  batch_position_ = 0;
  last_returned_ = last_used_ = INT64_MIN;
  misses_at_start_ = graph_.misses();

  const Placement placement = index_.codec().space().map(query.vector, Role::kQuery, point_);
  if (placement == Placement::kNull || placement == Placement::kZero) {
    stage_ = Stage::kTiedRows;
    tied_sweep_.emplace(index_.store());
    ++counts_.sequential_passes;
  } else if (placement == Placement::kExtreme || query.order == CORE_ORDER_EXACT) {
    pass_.start(nullptr, query.memory_bytes);
    sort_remaining_rows();
  } else {
    stage_ = Stage::kGathering;
    scorer_.aim_at_query(index_.codec(), point_.data());
    pass_.start(&graph_.frontier(), query.memory_bytes);
    source_ = &graph_;
    if (!graph_.start(query, query.memory_bytes)) source_ = last_source_;
  }
}

CoreRow Scan::next(bool previous_used) {
  if (previous_used) last_used_ = last_returned_;
  for (;;) {
    while (batch_position_ == batch_.size()) {
      if (!fill_batch()) return 0;
    }
    const PendingRow& found = batch_[batch_position_++];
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
  } else if (stage_ == Stage::kTiedRows || stage_ == Stage::kTiedNullRows) {
    take_tied_rows();
  } else {
    stage_ = Stage::kDone;
  }
  return stage_ != Stage::kDone;
}

void Scan::settle_batch() {
  const Batch batch = ordering_.next_batch();
  do {
    gather(batch);
    if (stage_ != Stage::kGathering) return;
  } while (!ordering_.try_to_settle(batch, graph_.misses() > misses_at_start_, batch_));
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
    if (Key key = 0; pending_.exact_key(row, &key)) sorter_.put(key, row);
  };
  for (const PendingRow& pending : pending_.rows()) put(pending.row);
  pending_.clear();
  last_source_->for_each_remaining_row(put);
  sorter_.finish();
}

void Scan::take_tied_rows() {
  const bool wants_nulls = stage_ == Stage::kTiedNullRows;
  Sweep& sweep = tied_sweep_.value();
  if (!sweep.next()) {
    stage_ = wants_nulls ? Stage::kDone : Stage::kTiedNullRows;
    tied_sweep_.emplace(index_.store());
    return;
  }
  for (size_t i = 0; i < sweep.size(); ++i) {
    if ((sweep[i].kind() == Kind::kNullList) != wants_nulls) continue;
    sweep[i].for_each_row([&](CoreRow row) { batch_.push_back({{0, 0}, row}); });
  }
}

}  // namespace pgdisk
