#include "graph/prune.h"

#include <algorithm>

namespace pgdisk {

// The limit on occlusion rises from 1 to alpha in steps. An edge to a distant cluster is occluded
// by barely more than 1, so it gets its place before near edges fill the list.
std::span<const uint32_t> Pruner::prune(const Offsets& candidates, size_t pinned, size_t max_degree,
                                        float alpha, size_t preferred) {
  const size_t room = candidates.size() + simd::kDimensionUnit;
  numbers_.resize(room);
  lengths_.resize(room);
  occlusions_.assign(room, 0);
  dots_.resize(room);
  kept_.clear();

  open_ = candidates.size() - pinned;
  for (size_t i = 0; i < open_; ++i) lengths_[i] = candidates[pinned + i].length;
  simd::sort_positions(lengths_.data(), open_, numbers_.data());
  for (size_t i = 0; i < open_; ++i) lengths_[i] = candidates[numbers_[i] += pinned].length;

  by_length_.assign(numbers_.begin(), numbers_.begin() + static_cast<ptrdiff_t>(open_));

  for (uint32_t i = 0; i < pinned; ++i) {
    const std::span lengths(lengths_.data(), open_);
    const size_t farther =
        std::ranges::lower_bound(lengths, candidates[i].length) - lengths.begin();
    keep(candidates, i, farther, farther, alpha);
  }
  for (const float step : {0.0F, 0.25F, 1.0F}) {
    const float limit = 1 + (alpha - 1) * step;
    for (size_t at = 0; at < open_ && kept_.size() < max_degree;) {
      if (occlusions_[at] > limit) {
        ++at;
      } else {
        keep(candidates, numbers_[at], at + 1, at, alpha);
      }
    }
  }

  // Where norms are uneven, one short vector occludes nearly everything, and could not have edges
  // to it all. The record has the room anyway.
  const auto fill = [&](size_t end) {
    for (size_t at = 0; at < by_length_.size() && kept_.size() < max_degree; ++at) {
      const uint32_t candidate = by_length_[at];
      if (candidate < end && !std::ranges::contains(kept_, candidate)) kept_.push_back(candidate);
    }
  };
  if (preferred > pinned) fill(preferred);
  fill(candidates.size());
  return kept_;
}

// Keeps `chosen`, and lets it occlude the open candidates from `from` on. Those left move to `to`.
void Pruner::keep(const Offsets& candidates, uint32_t chosen, size_t from, size_t to, float alpha) {
  kept_.push_back(chosen);
  candidates.dots(chosen, &numbers_[from], open_ - from, dots_.data());
  open_ = to + simd::occlude(open_from(from), open_ - from, candidates[chosen].length, dots_.data(),
                             candidates.to_cosine(), alpha, open_from(to));
}

}  // namespace pgdisk
