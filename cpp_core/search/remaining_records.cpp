#include "search/remaining_records.h"

#include <algorithm>
#include <functional>

#include "base/top_k.h"

namespace pgdisk {
namespace {

constexpr size_t kLeastKept = 2048;
// Half of those kept survive the pass, and hard data needs some tens of closer looks for a row.
constexpr size_t kKeptPerRow = 64;

}  // namespace

void RemainingRecords::reset(size_t memory_bytes) {
  set_memory(memory_bytes);
  most_passes_ = 1;
  last_taken_ = {Ranked(INT64_MIN), 0};
  forget_candidates();
  if (kept_.capacity() > most_kept_) kept_.shrink_to_fit();
}

void RemainingRecords::set_memory(size_t memory_bytes) {
  first_kept_ = most_kept_ = std::max<size_t>(2, memory_bytes / sizeof(Candidate));
}

void RemainingRecords::expect(size_t rows, size_t passes_per_sort) {
  most_passes_ = passes_per_sort;
  first_kept_ = std::min(kLeastKept + std::min(rows, most_kept_) * kKeptPerRow, most_kept_);
}

void RemainingRecords::forget_candidates() {
  source_ = Source::kNone;
  passes_ = 0;
  kept_.clear();
}

void RemainingRecords::keep_best(Pass pass, size_t most) {
  // Untouched memory costs nothing, and growing by steps would hold two copies at once.
  kept_.reserve(most);
  Candidate cutoff{Ranked(INT64_MAX), UINT64_MAX};
  bool has_all = true;
  pass([&](std::span<const Candidate> candidates) {
    for (const Candidate candidate : candidates) {
      if (candidate.rank > cutoff.rank || candidate > cutoff || is_taken(candidate)) continue;
      kept_.push_back(candidate);
      if (kept_.size() < most) continue;
      keep_top_k(kept_, divide_up(most, 2));
      cutoff = kept_.back();
      has_all = false;
    }
  });
  std::ranges::make_heap(kept_, std::greater());
  source_ = has_all ? Source::kAll : Source::kBest;
  passes_ += most == most_kept_ ? 1 : 0;
}

void RemainingRecords::fill_sorter(Pass pass) {
  source_ = Source::kSorter;
  sorter_.begin();
  pass([&](std::span<const Candidate> candidates) {
    for (const Candidate candidate : candidates) {
      if (!is_taken(candidate)) sorter_.put(candidate.rank.bits(), candidate.row);
    }
  });
  sorter_.finish();
}

std::optional<Candidate> RemainingRecords::peek(Pass pass) {
  while (source_ != Source::kSorter) {
    for (; !kept_.empty(); kept_.pop_back()) {
      if (!is_taken(kept_.front())) return kept_.front();
      std::ranges::pop_heap(kept_, std::greater());
    }
    if (source_ == Source::kAll) return {};
    if (passes_ >= most_passes_) {
      fill_sorter(pass);
    } else {
      keep_best(pass, source_ == Source::kNone ? first_kept_ : most_kept_);
    }
  }
  for (; !sorter_.empty(); sorter_.advance()) {
    const Candidate next{Ranked(sorter_.key()), sorter_.value()};
    if (!is_taken(next)) return next;
  }
  return {};
}

}  // namespace pgdisk
