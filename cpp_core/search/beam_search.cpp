#include "search/beam_search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/random.h"
#include "graph/hubs.h"

namespace pgdisk {
namespace {

// Even in memory, one record can be on its way to the CPU's cache while another is expanded.
constexpr size_t kWarmWidth = 2;
constexpr size_t kEntryPointsQueued = 8;
constexpr size_t kRandomEntryPoints = 4;
constexpr size_t kDescentsAtOnce = 8;
constexpr float kDescentsPerSquaredRemoteness = 10;
constexpr size_t kMostDescents = 128;
constexpr uint64_t kStepsBetweenYields = 64;

}  // namespace

BeamSearch::BeamSearch(RecordStore& store, Scorer& scorer) : store_(store), scorer_(scorer) {}

void BeamSearch::start(const Settings& settings) {
  settings_ = settings;
  frontier_.reset(settings.memory_bytes);
  beam_.clear();
  steps_ = 0;
  narrow();
  nearest_.clear();
  descents_.clear();

  for (const Ranked entry : best_entry_points(kEntryPointsQueued)) frontier_.suggest(entry);
  for (const GraphRoot& root : settings.graphs) {
    if (!root.has(Part::kHub) && root.has(Part::kRing)) {
      frontier_.add(Ranked(std::numeric_limits<float>::lowest(), root[Part::kRing]));
    }
    if (scorer_.favors_long_vectors() && root.has(Part::kLongestHub)) queue_longest(root);
  }
}

void BeamSearch::queue_longest(const GraphRoot& root) {
  // These have no other parent to give a second estimate.
  constexpr float kMargin = 3;
  const LockedRecord hub = store_.read(root[Part::kLongestHub]);
  if (hub->kind() != Kind::kHub) return;
  scorer_.score(hub.record);
  const EdgeEstimates edges = estimate_edges(hub.record, 0);
  for (size_t i = 0; i < edges.targets.size(); ++i) frontier_.add(edges.ranked(i, kMargin));
}

// The record must be the last one scored.
EdgeEstimates BeamSearch::estimate_edges(Record record, float rounding_margin) {
  const EdgeEstimates edges = scorer_.estimate_edges(record, rounding_margin);
  Id highest = 0;
  for (const Id target : edges.targets) highest = std::max(highest, target);
  store_.check_reference(highest, record.id());
  return edges;
}

std::vector<Ranked> BeamSearch::best_entry_points(size_t count) {
  TopK<Ranked> best(count);
  random_entries_.clear();
  size_t hubs = 0;
  const auto rank = [&](Record hub) {
    Random random(std::bit_cast<uint32_t>(scorer_.score(hub).value));
    const EdgeEstimates edges = estimate_edges(hub, 0);
    if (edges.targets.empty()) return;
    const Ranked any = edges.ranked(random.below(edges.targets.size()));
    if (++hubs <= kRandomEntryPoints) {
      random_entries_.push_back(any);
    } else if (const size_t place = random.below(hubs); place < kRandomEntryPoints) {
      random_entries_[place] = any;
    }
    for (size_t i = 0; i < edges.targets.size(); ++i) best.offer(edges.ranked(i));
  };
  for (const GraphRoot& root : settings_.graphs) for_each_hub(store_, root, rank);
  return best.sorted();
}

bool BeamSearch::look_elsewhere(float effort) {
  const float remoteness = nearest_.remoteness();
  const float wanted =
      std::min<float>(kDescentsPerSquaredRemoteness * remoteness * remoteness, kMostDescents);
  if (!(static_cast<float>(descents_.started()) < effort * wanted)) return false;
  if (descents_.started() == 0) collect_leads();
  return descents_.start(kDescentsAtOnce, frontier_);
}

// Few searches need them, so none keeps them as it goes.
void BeamSearch::collect_leads() {
  for (const Ranked entry : best_entry_points(kMostDescents)) descents_.add_entry_point(entry);
  for (const NearestNodes::Node& near : nearest_.very_nearest()) {
    const LockedRecord node = store_.read(near.id);
    if (!node->is_in_graph() || !belongs_to(settings_.graphs, node.record)) continue;
    checked_score(node.record);
    descents_.add_long_edges(node.record, estimate_edges(node.record, 0),
                             scorer_.distance(node.record));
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
    const size_t first = beam_.size();
    while (beam_.size() < width_) {
      if (const auto step = bound > -kInfinity ? descents_.claim_next(frontier_) : std::nullopt) {
        beam_.push_back({step->id, false, step->previous_score});
      } else if (const std::optional<Id> id = frontier_.claim_best(bound)) {
        beam_.push_back({*id, false, {}});
      } else {
        break;
      }
      ids[beam_.size() - 1 - first] = beam_.back().id;
    }
    const size_t count = beam_.size() - first;
    if (count == 0) return;

    std::array<bool, CORE_MAX_BEAM_WIDTH> missed;
    for (size_t i = 0; i < count; ++i) store_.touch(ids[i]);
    store_.prefetch({ids.data(), count}, missed.data());
    for (size_t i = 0; i < count; ++i) {
      beam_[first + i].missed = missed[i];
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
  // An old edge may lead to a slot that another key has taken.
  if (!belongs_to(settings_.graphs, locked.record)) return true;
  const Score score = checked_score(locked.record);
  const EdgeEstimates edges = expand(locked.record, score, visit);
  if (read.descends_from && !edges.targets.empty()) {
    const float distance = scorer_.distance(locked.record);
    descents_.add_long_edges(locked.record, edges, distance);
    if (score.value < *read.descends_from) {
      descents_.go_on_from(locked.record, score.value, edges, distance);
    }
  }
  if (read.missed && locked->is_in_graph() && !is_held_out(locked.record)) score_mates(locked);
  return true;
}

// The record must be the last one scored, if it has a vector.
EdgeEstimates BeamSearch::expand(Record record, Score score, Visit visit) {
  ++hops_;
  visit(record, score);
  if (!record.is_in_graph() || is_held_out(record)) return {};
  const EdgeEstimates edges = estimate_edges(record, settings_.rounding_margin);
  if (settings_.watches) nearest_.observe(record, score.value, edges, scorer_);
  frontier_.add_estimates(edges);
  return edges;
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

// DiskANN++: the page cost a read, and its other records are near this one. Their true scores save
// reads either way. To expand them whatever those are would flood a hard search with candidates.
void BeamSearch::score_mates(const LockedRecord& locked) {
  store_.for_each_mate(locked, [&](Record mate) {
    if (frontier_.is_claimed(mate.id()) || !belongs_to(settings_.graphs, mate)) return;
    frontier_.add(Ranked(checked_score(mate).value, mate.id()));
  });
}

}  // namespace pgdisk
