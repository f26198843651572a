#include "build/chain_order.h"

#include <algorithm>
#include <numeric>

#include "build/packed_offsets.h"

namespace pgdisk {

std::vector<uint32_t> chain_order(const Offsets& offsets) {
  constexpr float kMemory = 0.7F;
  if (offsets.size() == 0) return {};
  PackedOffsets packed;
  packed.pack(offsets);
  std::vector<float> distances;
  packed.distances(offsets, distances);

  std::vector<uint32_t> order(offsets.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<float> remoteness(offsets.size());
  for (size_t placed = 1; placed < order.size(); ++placed) {
    const float* from_last = &distances[order[placed - 1] * packed.width()];
    for (size_t i = 0; i < order.size(); ++i) {
      remoteness[i] = kMemory * remoteness[i] + from_last[i];
    }
    Ranked best(INT64_MAX);
    for (size_t at = placed; at < order.size(); ++at) {
      best = std::min(best, Ranked(remoteness[order[at]], at));
    }
    std::swap(order[placed], order[best.tag()]);
  }
  return order;
}

}  // namespace pgdisk
