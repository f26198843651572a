#include "search/remaining_records.h"

#include <algorithm>
#include <functional>

namespace pgdisk {

void RemainingRecords::reset(size_t memory_bytes) {
  source_ = Source::kNone;
  most_kept_ = std::max<size_t>(2, memory_bytes / (2 * sizeof(Ranked)));
  kept_.clear();
  last_taken_ = Ranked(INT64_MIN);
}

void RemainingRecords::keep_best(Pass pass) {
  source_ = Source::kAll;
  Ranked cutoff(INT64_MAX);
  pass([&](Ranked rank) {
    if (rank >= cutoff) return;
    kept_.push_back(rank);
    if (kept_.size() < most_kept_) return;
    const auto middle = kept_.begin() + std::ssize(kept_) / 2;
    std::ranges::nth_element(kept_, middle);
    cutoff = *middle;
    kept_.erase(middle, kept_.end());
    source_ = Source::kBest;
  });
  std::ranges::make_heap(kept_, std::greater());
}

std::optional<Ranked> RemainingRecords::peek(Pass pass) {
  if (source_ == Source::kNone) keep_best(pass);
  if (!kept_.empty()) return kept_.front();
  if (source_ == Source::kAll) return {};

  if (source_ == Source::kBest) {
    source_ = Source::kSorter;
    sorter_.begin();
    pass([&](Ranked rank) { sorter_.put(rank.bits(), 0); });
    sorter_.finish();
  }
  if (sorter_.empty()) return {};
  return Ranked(sorter_.key());
}

void RemainingRecords::take(Ranked peeked) {
  last_taken_ = peeked;
  if (source_ == Source::kSorter) return sorter_.advance();
  std::ranges::pop_heap(kept_, std::greater());
  kept_.pop_back();
}

}  // namespace pgdisk
