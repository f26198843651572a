#include "layout/calibration.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "types/core_costs.h"

namespace pgdisk {
namespace {

// The model counts as so many misses that were both predicted and observed.
constexpr float kWeightOfModel = 6;
// The counts are of a few searches, which may have missed rows that no trial found.
constexpr float kAllowance = 1.25F;
// Real queries are seldom as easy as rows, so rows can vouch for only so much.
constexpr float kLeastFactorByRows = 0.5F;
// They vouch for nothing if queries are unlike them. With language models' states for
// queries, searches have missed up to about this many times what the model said.
constexpr float kLeastFactorIfUnlike = 1.5F;
constexpr float kLeastFactorBySample = 0.1F;
constexpr float kGreatestFactor = 100;

}  // namespace

size_t Calibration::length_of(uint64_t steps) {
  return std::min<size_t>(std::bit_width(steps / 32), kLengths - 1);
}

float Calibration::factor(uint64_t steps, bool are_queries_unlike_rows) const {
  const float least_by_rows = are_queries_unlike_rows ? kLeastFactorIfUnlike : kLeastFactorByRows;
  const auto [observed, predicted] = misses[length_of(steps)];
  return std::clamp((kAllowance * observed + kWeightOfModel) / (predicted + kWeightOfModel),
                    is_by_sample != 0 ? kLeastFactorBySample : least_by_rows, kGreatestFactor);
}

double Calibration::hardness() const {
  constexpr double kTrialsOfModel = 2;
  const double expected = core_search_hops(kRows);
  return std::clamp((steps / expected + kTrialsOfModel) / (trials + kTrialsOfModel), 0.5, 2.0);
}

void Calibration::blend(float kept_share, const Calibration& other) {
  trials = kept_share * trials + other.trials;
  steps = kept_share * steps + other.steps;
  is_by_sample = other.is_by_sample;
  for (size_t i = 0; i < kLengths; ++i) {
    misses[i] = {kept_share * misses[i].observed + other.misses[i].observed,
                 kept_share * misses[i].predicted + other.misses[i].predicted};
  }
}

bool Calibration::is_sound() const {
  // Sums without branches, since every read of the metapage asks. A NaN spoils the total.
  float least = std::min(trials, steps);
  float total = trials + steps;
  for (const auto [observed, predicted] : misses) {
    least = std::min({least, observed, predicted});
    total += observed + predicted;
  }
  return least >= 0 && std::isfinite(total);
}

}  // namespace pgdisk
