// Vamana's RobustPrune: which of a point's candidates become its edges.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "quantize/offsets.h"

namespace pgdisk {

// How far an edge of squared length `own` is made redundant by a shorter one whose end lies at
// squared distance `between` from its end. Above 1, the shorter edge leads toward the same place.
inline float occlusion(float own, float between) { return between > 0 ? own / between : kInfinity; }

class Pruner {
 public:
  // Returns positions in `candidates`, nearest first. The first `pinned` are kept in any case.
  std::span<const uint32_t> prune(const Offsets& candidates, size_t pinned, size_t max_degree,
                                  float alpha);

 private:
  void keep(const Offsets& candidates, uint32_t chosen, size_t first_open, float alpha);

  std::vector<Ranked> order_;
  std::vector<uint32_t> open_;  // neither kept nor ruled out, nearest first
  std::vector<float> occlusions_;
  std::vector<int16_t> dots_;
  std::vector<uint32_t> kept_;
};

}  // namespace pgdisk
