// Finds a new centre for a group of points that the present centres serve badly: rows from another
// model, or a tight cluster far from the others.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "quantize/centres.h"

namespace pgdisk {

// Codes cannot tell apart the rows of a tight cluster far from their centre, so a pass reads all of
// their records. That matters only if it holds more than about a fiftieth of the rows, which a
// sample of this size shows.
inline constexpr size_t kRowsSampledForCentres = 256;
inline constexpr size_t kLeastSampledRowsOfCluster = 5;

class CentreFinder {
 public:
  // `sample` holds distinct points, end to end. It is borrowed, as are the centres.
  CentreFinder(const Centres& centres, std::span<const float> sample, size_t dims);

  // The mean of the sample's points that are like `pivot`, if they are at least `least_members` and
  // it would serve them well enough to be worth a number. Otherwise empty.
  std::vector<float> find_near(const float* pivot, size_t least_members);

  // To be called once the centres have gained one.
  void note_new_centre();

 private:
  const float* point(size_t i) const { return &sample_[i * dims_]; }

  const Centres& centres_;
  std::span<const float> sample_;
  size_t dims_;
  std::vector<float> squared_residuals_;
  std::vector<float> scratch_;
};

// A first centre for an index: it only lends precision, so the median of some points will do.
std::vector<float> median_of(std::span<const float> sample, size_t dims);

// Shows a new centre for each group of at least `least_members` in the sample that deserves one.
void find_centres(Centres centres, std::span<const float> sample, size_t dims, size_t least_members,
                  FunctionRef<void(const float*)> use);

}  // namespace pgdisk
