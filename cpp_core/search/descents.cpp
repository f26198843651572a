#include "search/descents.h"

#include <algorithm>
#include <functional>

#include "search/nearest_nodes.h"

namespace pgdisk {
namespace {

// Such an edge leaves the cluster, if the point is remote from that.
bool is_long(float length, float distance) {
  return length * NearestNodes::kLeastRemote > distance;
}

void push(std::vector<Ranked>& leads, Ranked lead) {
  leads.push_back(lead);
  std::ranges::push_heap(leads, std::greater());
}

}  // namespace

void Descents::clear() {
  entry_points_.clear();
  long_edges_.clear();
  steps_.clear();
  started_ = 0;
}

void Descents::add_entry_point(Ranked entry) { push(entry_points_, entry); }

void Descents::add_long_edges(Record node, const EdgeEstimates& edges, float distance) {
  for (size_t i = 0; i < edges.targets.size(); ++i) {
    if (is_long(node.length(i), distance)) push(long_edges_, edges.ranked(i));
  }
}

bool Descents::start(size_t count, const Frontier& frontier) {
  while (steps_.size() < count && !(entry_points_.empty() && long_edges_.empty())) {
    const bool takes_entry = long_edges_.empty() || (started_ % 2 == 0 && !entry_points_.empty());
    std::vector<Ranked>& leads = takes_entry ? entry_points_ : long_edges_;
    std::ranges::pop_heap(leads, std::greater());
    const Id id = leads.back().tag();
    leads.pop_back();
    if (frontier.is_claimed(id) || std::ranges::contains(steps_, id, &Step::id)) continue;
    steps_.push_back({id, kInfinity});
    ++started_;
  }
  return !steps_.empty();
}

std::optional<Descents::Step> Descents::claim_next(Frontier& frontier) {
  while (!steps_.empty()) {
    const Step step = steps_.back();
    steps_.pop_back();
    if (frontier.claim(step.id)) return step;
  }
  return {};
}

void Descents::go_on_from(Record node, float score, const EdgeEstimates& edges, float distance) {
  Ranked best(score, kNoId);
  for (size_t i = 0; i < edges.targets.size(); ++i) {
    if (!is_long(node.length(i), distance)) best = std::min(best, edges.ranked(i));
  }
  if (best.tag() != kNoId) steps_.push_back({best.tag(), score});
}

}  // namespace pgdisk
