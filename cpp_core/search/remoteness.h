// Tells whether a search ended much farther from the nearest records than their own neighbours are.
//
// Then either the query lies outside the data, or the search has missed an outlier or a whole
// cluster. Nothing near those records can tell which.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"
#include "layout/record.h"

namespace pgdisk {

class Remoteness {
 public:
  Remoteness() { nearest_.fill(Ranked(kInfinity, 0)); }

  void observe(Record node, float squared_distance) {
    if (Ranked(squared_distance, 0) >= nearest_.back()) return;
    const float limit = std::sqrt(std::max(squared_distance, 0.0F)) / kRatio;
    size_t short_edges = 0;
    for (size_t i = 0; i < node.degree(); ++i) short_edges += node.length(i) < limit ? 1 : 0;
    insert_sorted(nearest_, Ranked(squared_distance, 2 * short_edges > node.degree() ? 1 : 0));
  }

  bool is_remote() const {
    return nearest_.front().tag() == 1 ||
           2 * std::ranges::count(nearest_, 1U, &Ranked::tag) >= std::ssize(nearest_);
  }

 private:
  static constexpr float kRatio = 4;

  std::array<Ranked, 8> nearest_;  // tagged 1 if the query is remote from that record
};

}  // namespace pgdisk
