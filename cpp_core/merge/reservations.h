// The ids of a merge's new nodes, which must be known before any of their edges can be.
//
// A reserved record holds no row, but edges may lead to it. Until the merge has filled them all,
// the metapage counts them as dead, so that VACUUM comes for them if it is interrupted.
#pragma once

#include <vector>

#include "layout/index.h"

namespace pgdisk {

// The caller holds the merge lock.
class Reservations {
 public:
  Reservations(Index& index, uint64_t most_records);

  // Each page's ids come one after another.
  Id take();
  // Frees those of the last page that were not taken.
  void release_spare();
  // Once all that were taken are nodes.
  void count_as_live();

 private:
  Index& index_;
  uint32_t counted_as_dead_ = 0;
  uint32_t taken_ = 0;
  std::vector<RecordBuffer> buffers_;
  std::vector<MutableRecord> images_;  // a page's worth
  std::vector<Id> spare_;              // the next one last
};

}  // namespace pgdisk
