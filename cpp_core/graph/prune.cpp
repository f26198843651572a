#include "graph/prune.h"

#include <algorithm>

#include "base/tuning.h"

namespace pgdisk {

// The limit on occlusion rises from 1 to alpha in steps. An edge to a distant cluster is occluded
// by barely more than 1, so it gets its place before near edges fill the list.
std::span<const uint32_t> Pruner::prune(const Offsets& candidates, size_t pinned,
                                        size_t max_degree, float alpha) {
  order_.clear();
  for (size_t i = pinned; i < candidates.size(); ++i) order_.emplace_back(candidates[i].length, i);
  std::ranges::sort(order_);
  open_.resize(order_.size());
  std::ranges::transform(order_, open_.begin(), &Ranked::tag);
  occlusions_.assign(candidates.size(), 0);
  dots_.resize(round_up(candidates.size(), 4));
  kept_.clear();

  const auto length = [&](uint32_t i) { return candidates[i].length; };
  for (uint32_t i = 0; i < pinned; ++i) {
    keep(candidates, i, std::ranges::lower_bound(open_, length(i), {}, length) - open_.begin(),
         alpha);
  }
  for (const float step : {0.0F, TUNE(STEP, 0.25F), 1.0F}) {
    const float limit = 1 + (alpha - 1) * step;
    for (size_t at = 0; at < open_.size() && kept_.size() < max_degree;) {
      const uint32_t candidate = open_[at];
      if (occlusions_[candidate] > limit) {
        ++at;
        continue;
      }
      open_.erase(open_.begin() + static_cast<ptrdiff_t>(at));
      keep(candidates, candidate, at, alpha);
    }
  }
  std::ranges::sort(kept_, {}, [&](uint32_t i) { return Ranked(length(i), i); });
  return kept_;
}

// Keeps `chosen`, and lets it occlude the open candidates from `first_open` on.
void Pruner::keep(const Offsets& candidates, uint32_t chosen, size_t first_open, float alpha) {
  kept_.push_back(chosen);
  const size_t count = open_.size() - first_open;
  uint32_t* farther = open_.data() + first_open;
  candidates.dots(chosen, farther, count, dots_.data());

  const float near = candidates[chosen].length;
  const float to_cosine = candidates.to_cosine();
  size_t left = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t candidate = farther[i];
    const float far = candidates[candidate].length;
    const float between = third_side(near, far, static_cast<float>(dots_[i]) * to_cosine);
    const float worst = std::max(occlusions_[candidate], occlusion(far * far, between));
    occlusions_[candidate] = worst;
    farther[left] = candidate;
    left += worst <= alpha ? 1 : 0;
  }
  open_.resize(first_open + left);
}

}  // namespace pgdisk
