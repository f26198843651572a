#include "search/candidate_queue.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/top_k.h"

namespace pgdisk {
namespace {

constexpr size_t kUsualCandidates = 2048;
constexpr size_t kLeastHeapSize = 16;
// A refill looks at every waiting candidate, and takes about one in so many.
constexpr size_t kWaitingPerRefilled = 16;

// Copies those below `split` to `below` and the others to `others`, either of which may overlay
// the input. Returns the number below. Which way one goes is a coin toss, so nothing branches.
size_t separate(std::span<const Ranked> candidates, Ranked split, Ranked* below, Ranked* others) {
  size_t count = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Ranked candidate = candidates[i];
    below[count] = others[i - count] = candidate;
    count += candidate.bits() < split.bits() ? 1 : 0;
  }
  return count;
}

}  // namespace

void CandidateQueue::reset(size_t memory_bytes) {
  heap_.clear();
  heap_.reserve(kUsualCandidates / 4);
  waiting_.reserve(kUsualCandidates);
  waiting_count_ = 0;
  split_ = Ranked(INT64_MAX);
  most_candidates_ = std::max(kUsualCandidates, memory_bytes / (2 * sizeof(Ranked)));
}

size_t CandidateQueue::usual_heap_size() const {
  return std::max(kLeastHeapSize, waiting_count_ / kWaitingPerRefilled);
}

void CandidateQueue::push_to_heap(std::span<const Ranked> candidates) {
  for (const Ranked candidate : candidates) {
    heap_.push_back(candidate);
    std::ranges::push_heap(heap_, std::greater());
  }
}

void CandidateQueue::push(std::span<Ranked> candidates) {
  if (waiting_count_ + heap_.size() > most_candidates_) keep_to_memory();
  if (const size_t needed = waiting_count_ + candidates.size(); needed > waiting_.size()) {
    waiting_.resize(round_up(needed, 256));
  }
  const size_t below = separate(candidates, split_, candidates.data(), &waiting_[waiting_count_]);
  waiting_count_ += candidates.size() - below;
  push_to_heap(candidates.first(below));

  // An entry's place in a heap is a rough guide to its rank.
  if (heap_.size() > usual_heap_size()) split_ = std::min(split_, heap_[usual_heap_size()]);
}

std::optional<Ranked> CandidateQueue::pop(Ranked limit) {
  while (split_ < limit && (heap_.empty() || heap_.front() > split_)) refill(limit);
  if (heap_.empty() || heap_.front() >= limit) return {};
  std::ranges::pop_heap(heap_, std::greater());
  const Ranked best = heap_.back();
  heap_.pop_back();
  return best;
}

void CandidateQueue::refill(Ranked limit) {
  split_ = limit;
  const size_t step = usual_heap_size();
  for (size_t i = step; i < waiting_count_; i += step) {
    split_ = std::min(split_, Ranked(waiting_[i].bits() + 1));
  }

  std::array<Ranked, 256> below;
  size_t left = 0;
  for (size_t at = 0; at < waiting_count_; at += below.size()) {
    const std::span part(&waiting_[at], std::min(below.size(), waiting_count_ - at));
    const size_t count = separate(part, split_, below.data(), &waiting_[left]);
    left += part.size() - count;
    push_to_heap({below.data(), count});
  }
  waiting_count_ = left;
}

// Dropping the worse half costs some recall at great depth, but no row: see Scan.
void CandidateQueue::keep_to_memory() {
  waiting_.resize(waiting_count_);
  waiting_.append_range(heap_);
  heap_.clear();
  split_ = Ranked(INT64_MIN);
  waiting_count_ = waiting_.size() / 2;
  keep_top_k(waiting_, waiting_count_);
}

}  // namespace pgdisk
