// Vamana's RobustPrune: which of a point's candidates become its edges.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "quantize/offsets.h"
#include "simd/floats.h"

namespace pgdisk {

// An edge's occlusion by a shorter one is its squared length over the squared distance between
// their ends. Above 1, the shorter edge leads toward the same place.
class Pruner {
 public:
  // Returns positions in `candidates`: the first `pinned`, which are kept in any case, and then the
  // others, the nearest of them first. Room that is left goes to the first `preferred` before the
  // rest.
  std::span<const uint32_t> prune(const Offsets& candidates, size_t pinned, size_t max_degree,
                                  float alpha, size_t preferred = 0);

 private:
  void keep(const Offsets& candidates, uint32_t chosen, size_t from, size_t to, float alpha);
  simd::Candidates open_from(size_t at) { return {&numbers_[at], &lengths_[at], &occlusions_[at]}; }

  // The candidates that are neither kept nor ruled out, nearest first.
  size_t open_ = 0;
  std::vector<uint32_t> numbers_;
  std::vector<float> lengths_;
  std::vector<float> occlusions_;

  std::vector<uint32_t> by_length_;
  std::vector<int16_t> dots_;
  std::vector<uint32_t> kept_;
};

}  // namespace pgdisk
