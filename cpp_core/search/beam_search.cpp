#include "search/beam_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "graph/hubs.h"

namespace pgdisk {
namespace {

// Even in memory, one record can be on its way to the CPU's cache while another is expanded.
constexpr size_t kWarmWidth = 2;
constexpr size_t kEntryPointsQueued = 8;
constexpr uint64_t kHopsBetweenYields = 64;

}  // namespace

void Pool::offer(float score) {
  if (!(score < bound())) return;
  if (heap_.size() == size_) {
    std::ranges::pop_heap(heap_);
    heap_.pop_back();
  }
  heap_.push_back(score);
  std::ranges::push_heap(heap_);
}

BeamSearch::BeamSearch(RecordStore& store, Scorer& scorer)
    : store_(store), scorer_(scorer), promising_(store.shape().max_degree) {
  constexpr size_t kUsualCandidates = 2048;
  frontier_.reserve(kUsualCandidates);
  deferred_.reserve(kUsualCandidates);
}

void BeamSearch::start(const Settings& settings) {
  settings_ = settings;
  frontier_.clear();
  deferred_.clear();
  claimed_.clear();
  beam_.clear();
  narrow();
  queue_entry_points(kEntryPointsQueued);
}

void BeamSearch::queue_entry_points(size_t count) {
  const auto rank_entries = [&](Record hub, float optimism, auto use) {
    scorer_.score(hub);
    for (const Ranked entry : scorer_.rank_edges(hub, optimism, 0)) {
      store_.check_reference(entry.tag(), hub.id());
      use(entry);
    }
  };
  entries_.assign(count, Ranked(INT64_MAX));
  for_each_hub(store_, [&](Record hub) {
    rank_entries(hub, 0, [&](Ranked entry) {
      if (entry < entries_.back()) insert_sorted(entries_, entry);
    });
  });
  for (const Ranked entry : entries_) {
    if (entry.bits() != INT64_MAX) push(entry);
  }
  if (scorer_.is_by_inner_product()) {
    // These have no other parent to give a second estimate.
    constexpr float kOptimism = 0.25F;
    rank_entries(store_.read(kLongestHub).record, kOptimism, [&](Ranked entry) { push(entry); });
  }
}

void BeamSearch::push(Ranked candidate) {
  frontier_.push_back(candidate);
  std::ranges::push_heap(frontier_, std::greater());
}

void BeamSearch::queue(Ranked candidate, Id from) {
  store_.check_reference(candidate.tag(), from);
  push(candidate);
}

// Dropping the worse half costs some recall at great depth, but no row: see Scan.
void BeamSearch::trim(std::vector<Ranked>& candidates) const {
  const size_t half = candidates.size() / 2;
  std::ranges::nth_element(candidates, candidates.begin() + static_cast<ptrdiff_t>(half));
  candidates.resize(half);
}

void BeamSearch::raise_bound(float bound) {
  const size_t before = frontier_.size();
  const Ranked limit(bound, 0);
  std::erase_if(deferred_, [&](Ranked candidate) {
    if (candidate >= limit) return false;
    if (!claimed_.contains(candidate.tag())) frontier_.push_back(candidate);
    return true;
  });
  if (frontier_.size() > before) std::ranges::make_heap(frontier_, std::greater());
}

void BeamSearch::narrow() { width_ = std::min(kWarmWidth, settings_.width); }

void BeamSearch::fill_beam(float bound) {
  const Ranked limit(bound, 0);
  while (beam_.size() < width_) {
    std::array<Id, CORE_MAX_BEAM_WIDTH> ids;
    size_t count = 0;
    while (beam_.size() + count < width_ && !frontier_.empty() && frontier_.front() < limit) {
      std::ranges::pop_heap(frontier_, std::greater());
      const Id id = frontier_.back().tag();
      frontier_.pop_back();
      if (claimed_.insert(id)) ids[count++] = id;
    }
    if (count == 0) return;

    std::array<bool, CORE_MAX_BEAM_WIDTH> missed;
    for (size_t i = 0; i < count; ++i) store_.touch(ids[i]);
    store_.prefetch({ids.data(), count}, missed.data());
    for (size_t i = 0; i < count; ++i) {
      beam_.push_back({ids[i], missed[i]});
      // A wide beam reads records that a narrow one would not, so it must have waits to hide.
      if (missed[i]) {
        ++misses_;
        width_ = std::max(width_, settings_.width);
      }
    }
  }
}

bool BeamSearch::step(float bound, Visit visit) {
  fill_beam(bound);
  if (beam_.empty()) return false;

  // Records already in memory go first: they may improve the choice of the next reads.
  auto next = std::ranges::find(beam_, false, &Read::missed);
  if (next == beam_.end()) next = beam_.begin();
  const Read read = *next;
  beam_.erase(next);
  hits_in_a_row_ = read.missed ? 0 : hits_in_a_row_ + 1;
  if (hits_in_a_row_ > 2 * settings_.width) narrow();
  if (++hops_ % kHopsBetweenYields == 0 || read.missed) store_.pages().yield();
  expand(read, bound, visit);

  const size_t most = settings_.memory_bytes / (4 * sizeof(Ranked)) + store_.shape().max_degree;
  if (deferred_.size() > most) trim(deferred_);
  if (frontier_.size() > most) {
    trim(frontier_);
    std::ranges::make_heap(frontier_, std::greater());
  }
  return true;
}

// Which way an edge goes is close to a coin toss, so the first two loops do not branch on it.
void BeamSearch::queue_edges(std::span<const Ranked> edges, float bound, Id from) {
  const Ranked limit(bound, 0);
  Ranked* const promising = promising_.data();
  size_t count = 0;
  Id highest = 0;
  const size_t deferred_before = settings_.resumable ? deferred_.size() : 0;
  deferred_.resize(deferred_before + edges.size());
  Ranked* deferred = deferred_.data() + deferred_before;
  for (const Ranked edge : edges) {
    highest = std::max(highest, edge.tag());
    promising[count] = *deferred = edge;
    const size_t is_promising = edge.bits() < limit.bits() ? 1 : 0;
    count += is_promising;
    deferred += 1 - is_promising;
  }
  deferred_.resize(settings_.resumable ? deferred - deferred_.data() : 0);
  store_.check_reference(highest, from);

  size_t unclaimed = 0;
  for (size_t i = 0; i < count; ++i) {
    promising[unclaimed] = promising[i];
    unclaimed += claimed_.contains(promising[i].tag()) ? 0 : 1;
  }
  for (size_t i = 0; i < unclaimed; ++i) push(promising[i]);
}

void BeamSearch::expand(Read read, float bound, Visit visit) {
  const LockedRecord locked = store_.read(read.id);
  const Record record = locked.record;
  const Score score = record.has_vector() ? scorer_.score(record) : Score{};
  if (std::isnan(score.value)) store_.fail(read.id, "has an invalid vector");
  visit(record, score);
  if (settings_.held_out != 0 && record.is_live_node() &&
      (record.row(0) == settings_.held_out || record.row(1) == settings_.held_out)) {
    return;
  }

  if (record.is_in_graph()) {
    queue_edges(scorer_.rank_edges(record, settings_.optimism, settings_.caution), bound, read.id);
  }

  // DiskANN++: the page cost a read, and its other records are near this one.
  if (read.missed && record.kind() != Kind::kFree) {
    store_.for_each_mate(locked, [&](Record mate) {
      if (!claimed_.contains(mate.id())) push(Ranked(scorer_.score(mate).value, mate.id()));
    });
  }
}

}  // namespace pgdisk
