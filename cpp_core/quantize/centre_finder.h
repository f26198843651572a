// Finds a new centre for a group of points that the present centres serve badly: rows from another
// model, or a tight cluster far from the others.
#pragma once

#include <span>
#include <vector>

#include "quantize/centres.h"

namespace pgdisk {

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

}  // namespace pgdisk
