#include "quantize/centre_finder.h"

#include <algorithm>
#include <cmath>

namespace pgdisk {
namespace {

// A centre must halve its points' residuals, which is worth a bit a dimension. The bar doubles with
// every so many centres, so that only a gain of some hundreds can use up the numbers.
constexpr float kCentresPerDoubling = 32;

float least_squared_gain(size_t centres) {
  return std::exp2(2 + 2 * static_cast<float>(centres - 1) / kCentresPerDoubling);
}

}  // namespace

CentreFinder::CentreFinder(const Centres& centres, std::span<const float> sample, size_t dims)
    : centres_(centres), sample_(sample), dims_(dims), scratch_(dims) {
  for (size_t i = 0; i < sample.size() / dims; ++i) {
    squared_residuals_.push_back(centres.fit(point(i), scratch_.data()).squared_residual);
  }
}

void CentreFinder::note_new_centre() {
  for (size_t i = 0; i < squared_residuals_.size(); ++i) {
    const Centre::Split split = centres_[centres_.size()].split(point(i), scratch_.data());
    squared_residuals_[i] = std::min(squared_residuals_[i], split.squared_residual);
  }
}

std::vector<float> CentreFinder::find_near(const float* pivot, size_t least_members) {
  if (centres_.size() == Centres::kMost) return {};
  const float gain = least_squared_gain(centres_.size());
  const auto serves = [&](const Centre& centre, size_t i, float squared_gain) {
    return centre.split(point(i), scratch_.data()).squared_residual * squared_gain <
           squared_residuals_[i];
  };

  // Two members of a group are twice as far apart, squared, as each is from their mean.
  const Centre trial(pivot, dims_);
  std::vector<size_t> members;
  for (size_t i = 0; i < squared_residuals_.size(); ++i) {
    if (serves(trial, i, gain / 2)) members.push_back(i);
  }
  if (members.size() < least_members) return {};

  // Only a centre's direction matters, so each member counts at the pivot's length.
  std::vector<float> mean(dims_);
  const auto count = static_cast<float>(members.size());
  for (const size_t i : members) {
    const float weight = trial.split(point(i), scratch_.data()).weight;
    simd::subtract(mean.data(), -1 / (weight * count), point(i), dims_, mean.data());
  }
  const Centre centre(mean.data(), dims_);
  if (!std::isfinite(centre.squared_norm())) return {};
  // The members lie nearer their own mean than other such points will.
  const float unbiased_gain = gain * count / (count - 1);
  const size_t served =
      std::ranges::count_if(members, [&](size_t i) { return serves(centre, i, unbiased_gain); });
  return served >= least_members ? mean : std::vector<float>();
}

std::vector<float> median_of(std::span<const float> sample, size_t dims) {
  std::vector<float> result(dims);
  std::vector<float> column(sample.size() / dims);
  const auto median = column.begin() + std::ssize(column) / 2;
  for (size_t dim = 0; dim < dims; ++dim) {
    for (size_t i = 0; i < column.size(); ++i) column[i] = sample[i * dims + dim];
    std::ranges::nth_element(column, median);
    result[dim] = *median;
  }
  return result;
}

void find_centres(Centres centres, std::span<const float> sample, size_t dims, size_t least_members,
                  FunctionRef<void(const float*)> use) {
  CentreFinder finder(centres, sample, dims);
  for (size_t at = 0; at < sample.size(); at += dims) {
    const std::vector<float> centre = finder.find_near(&sample[at], least_members);
    if (centre.empty()) continue;
    centres.add(centre.data(), dims);
    finder.note_new_centre();
    use(centre.data());
  }
}

}  // namespace pgdisk
