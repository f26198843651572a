#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "layout/codec.h"

namespace pgdisk {

// The mean of the records' vectors, without those far from most others: one outlier would drag it
// away from them all. Zero if there are no records.
inline void trimmed_mean(const Codec& codec, std::span<const Record> records, float* mean) {
  constexpr float kMostSquaredRatio = 9;
  const size_t dims = codec.dims();
  std::fill_n(mean, dims, 0.0F);
  if (records.empty()) return;

  std::vector<float> scratch(dims);
  std::vector<float> squares(records.size());
  codec.decode(records.front(), mean);
  // Twice, in case that first one is an outlier itself.
  for (int round = 0; round < 2; ++round) {
    for (size_t i = 0; i < records.size(); ++i) {
      squares[i] = codec.subtract(mean, records[i], scratch.data());
    }
    std::vector<float> sorted = squares;
    std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
    const float limit = kMostSquaredRatio * sorted[sorted.size() / 2];
    const auto kept = std::ranges::count_if(squares, [&](float square) { return square <= limit; });

    std::fill_n(mean, dims, 0.0F);
    for (size_t i = 0; i < records.size(); ++i) {
      if (!(squares[i] <= limit)) continue;
      codec.decode(records[i], scratch.data());
      simd::subtract(mean, -1 / static_cast<float>(kept), scratch.data(), dims, mean);
    }
  }
}

}  // namespace pgdisk
