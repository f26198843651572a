// The first pass's edges, turned round: an external distribution sort by target.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/numbers.h"
#include "build/build_context.h"

namespace pgdisk {

class BackEdges {
 public:
  BackEdges(BuildContext& build, uint32_t node_count);

  // `is_vital` marks the source's shortest edge, and its first beyond any near-duplicates. The edge
  // back is then its best chance of being found, so it takes precedence, the more so the longer it
  // is.
  void offer(uint32_t source, uint32_t target, float length, bool is_vital);
  static bool is_vital(Ranked offer) { return offer.bits() < 0; }

  // The best offers to `target`, tagged with their sources. Targets must not go down, and the
  // first call ends the offering.
  std::span<const Ranked> offers_to(uint32_t target);

 private:
  struct Offer {
    uint32_t target;
    uint32_t source;
    float rank;
  };
  struct Bucket {
    uint32_t first;
    uint32_t count;
    std::unique_ptr<Spool> offers;
  };

  void open_buckets(uint32_t first, uint32_t count);
  void route(const Offer& offer);
  void close_buckets();
  void load_next();
  void keep(const Offer& offer);

  BuildContext& build_;
  size_t most_offers_;  // for one target: a hub may get millions
  uint32_t window_;     // targets in memory at a time
  std::vector<Bucket> open_;
  uint32_t open_span_ = 0;
  std::vector<Bucket> waiting_;  // the lowest targets last

  uint32_t first_loaded_ = 0;
  std::vector<uint16_t> counts_;
  std::vector<Ranked> loaded_;
};

}  // namespace pgdisk
