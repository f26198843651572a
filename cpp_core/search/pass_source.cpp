#include "search/pass_source.h"

#include <cmath>

namespace pgdisk {

void PassSource::start(bool is_scored, size_t memory_bytes) {
  is_scored_ = is_scored;
  searched_ = nullptr;
  remaining_.reset(memory_bytes);
}

// A row never changes its record, and a record that held a row of ours never changes its vector.
template <class Use>
void PassSource::for_each_remaining_record(Use use) {
  ++passes_;
  const auto consider = [&](Record record) {
    ++records_swept_;
    if (record.row_capacity() == 0) return;
    if (!is_scored_) return use(record, Candidate{});
    if (searched_ != nullptr && searched_->is_claimed(record.id())) return;
    const float lowest = to_bound(collector_.interval_of(record).low);
    const Candidate candidate{Ranked(std::nextafter(lowest, -kInfinity), record.id()), 0};
    if (!remaining_.is_taken(candidate)) use(record, candidate);
  };
  scope_.is_whole_index() ? Sweep(index_.store()).for_each(consider)
                          : scope_.for_each_record(kLinkParts, consider);
}

bool PassSource::gather(Batch batch) {
  const auto pass = [&](RemainingRecords::Use use) {
    for_each_remaining_record([&](Record, Candidate candidate) { use({&candidate, 1}); });
  };
  collector_.set_pool_size(batch.count);
  while (!collector_.is_full()) {
    const std::optional<Candidate> next = remaining_.peek(pass);
    if (!next || next->rank.value() > collector_.bound()) break;
    remaining_.take(*next);
    index_.pages().yield();
    const LockedRecord locked = index_.store().read(next->rank.tag());
    if (!scope_.contains(locked.record)) continue;
    collector_.add_rows(locked.record, collector_.interval_of(locked.record));
  }
  return true;
}

void PassSource::for_each_remaining_row(FunctionRef<void(CoreRow)> use) {
  for_each_remaining_record([&](Record record, Candidate) { record.for_each_row(use); });
}

}  // namespace pgdisk
