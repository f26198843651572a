#include "build/patcher.h"

#include <algorithm>

namespace pgdisk {

void Patcher::count_edges(Record node) {
  for (size_t i = 0; i < node.degree(); ++i) ++count_of(node.target(i));
}

bool Patcher::patch(const Codec& codec, MutableRecord node, std::span<NewEdge> offers,
                    size_t vital) {
  if (!node.is_live_node()) return false;
  std::ranges::sort(offers.subspan(vital), {},
                    [](const NewEdge& edge) { return Ranked(edge.offset.length, edge.target); });
  bool is_changed = false;
  for (size_t i = 0; i < offers.size(); ++i) {
    const DeltaPruner::Outcome outcome =
        pruner_.offer(codec, node, offers[i], i < vital ? Need::kAbsolute : Need::kStrong,
                      [&](Id id) { return count_of(id); });
    if (outcome.changed) ++count_of(offers[i].target);
    if (outcome.evicted != kNoId) --count_of(outcome.evicted);
    is_changed |= outcome.changed;
  }
  return is_changed;
}

}  // namespace pgdisk
