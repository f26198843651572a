#include "search/beam_search.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/hubs.h"

namespace pgdisk {
namespace {

// Even in memory, one record can be on its way to the CPU's cache while another is expanded.
constexpr size_t kWarmWidth = 2;
constexpr size_t kEntryPointsQueued = 8;
constexpr uint64_t kStepsBetweenYields = 64;
// How much worse than the record that was read a page-mate may score, and still be expanded.
constexpr float kMateReach = 0.3F;

}  // namespace

BeamSearch::BeamSearch(RecordStore& store, Scorer& scorer) : store_(store), scorer_(scorer) {}

void BeamSearch::start(const Settings& settings) {
  settings_ = settings;
  frontier_.reset(settings.memory_bytes);
  beam_.clear();
  steps_ = 0;
  narrow();
  queue_entry_points(kEntryPointsQueued);
}

// The record must be the last one scored.
EdgeEstimates BeamSearch::estimate_edges(Record record, float caution) {
  const EdgeEstimates edges = scorer_.estimate_edges(record, caution);
  Id highest = 0;
  for (const Id target : edges.targets) highest = std::max(highest, target);
  store_.check_reference(highest, record.id());
  return edges;
}

void BeamSearch::queue_entry_points(size_t count) {
  const auto rank_entries = [&](Record hub, float margin, auto use) {
    scorer_.score(hub);
    const EdgeEstimates edges = estimate_edges(hub, 0);
    for (size_t i = 0; i < edges.targets.size(); ++i) use(edges.ranked(i, margin));
  };
  entries_.assign(count, Ranked(INT64_MAX));
  for_each_hub(store_, [&](Record hub) {
    rank_entries(hub, 0, [&](Ranked entry) {
      if (entry < entries_.back()) insert_sorted(entries_, entry);
    });
  });
  for (const Ranked entry : entries_) {
    if (entry.bits() != INT64_MAX) frontier_.add(entry);
  }
  if (scorer_.favors_long_vectors()) {
    // These have no other parent to give a second estimate.
    constexpr float kMargin = 3;
    rank_entries(store_.read(kLongestHub).record, kMargin,
                 [&](Ranked entry) { frontier_.add(entry); });
  }
}

void BeamSearch::queue(Ranked candidate, Id from) {
  store_.check_reference(candidate.tag(), from);
  frontier_.add(candidate);
}

void BeamSearch::narrow() { width_ = std::min(kWarmWidth, settings_.width); }

void BeamSearch::fill_beam(float bound) {
  while (beam_.size() < width_) {
    std::array<Id, CORE_MAX_BEAM_WIDTH> ids;
    size_t count = 0;
    while (beam_.size() + count < width_) {
      const std::optional<Id> id = frontier_.claim_best(bound);
      if (!id) break;
      ids[count++] = *id;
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
  if (++steps_ % kStepsBetweenYields == 0 || read.missed) store_.pages().yield();

  const LockedRecord locked = store_.read(read.id);
  const Score score = checked_score(locked.record);
  expand(locked.record, score, visit);
  if (read.missed && locked->is_in_graph() && !is_held_out(locked.record)) {
    search_page(locked, score.value, visit);
  }
  return true;
}

// The record must be the last one scored, if it has a vector.
void BeamSearch::expand(Record record, Score score, Visit visit) {
  ++hops_;
  visit(record, score);
  if (record.is_in_graph() && !is_held_out(record)) {
    frontier_.add_estimates(estimate_edges(record, settings_.caution));
  }
}

bool BeamSearch::is_held_out(Record record) const {
  return settings_.held_out != 0 && record.is_live_node() &&
         (record.row(0) == settings_.held_out || record.row(1) == settings_.held_out);
}

Score BeamSearch::checked_score(Record record) {
  const Score score = record.has_vector() ? scorer_.score(record) : Score{};
  if (std::isnan(score.value)) store_.fail(record.id(), "has an invalid vector");
  return score;
}

// DiskANN++: the page cost a read, and its other records are near this one. Even those beyond the
// bound have edges that sharpen the estimates, and so save reads.
void BeamSearch::search_page(const LockedRecord& locked, float score, Visit visit) {
  const float reach = score + kMateReach * std::abs(score);
  store_.for_each_mate(locked, [&](Record mate) {
    if (frontier_.is_claimed(mate.id())) return;
    const Score found = checked_score(mate);
    if (found.value < reach) {
      frontier_.claim(mate.id());
      expand(mate, found, visit);
    } else {
      frontier_.add(Ranked(found.value, mate.id()));
    }
  });
}

}  // namespace pgdisk
