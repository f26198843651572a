// What trial searches have shown of one index: how many rows they missed, beside how many the
// MissModel said that they would. It lies on the metapage of format 2, where zeros mean no trials.
//
// The counts are kept by the length of the search. So what easy queries showed says nothing of hard
// ones, and those are judged by the model alone until some have been tried too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pgdisk {

struct Calibration {
  // That a trial searches for.
  static constexpr size_t kRows = 10;
  // For searches of under 32 steps, under 64, and so on.
  static constexpr size_t kLengths = 12;

  struct Misses {
    float observed;
    float predicted;
  };

  // All the counts shrink as the table changes.
  float trials;
  float steps;            // that those took to reach the default target
  uint32_t is_by_sample;  // the trials were of the user's queries, not of rows
  uint32_t unused;
  std::array<Misses, kLengths> misses;

  static size_t length_of(uint64_t steps);
  // What the model's prediction is to be multiplied by, after so many steps.
  float factor(uint64_t steps, bool are_queries_unlike_rows = false) const;

  // The hops of a search at the default target, over those that core_costs.h expects.
  double hardness() const;

  // Keeps this share of the counts, and adds the other's.
  void blend(float kept_share, const Calibration& other);

  bool is_sound() const;
};
static_assert(sizeof(Calibration) == 112);

}  // namespace pgdisk
