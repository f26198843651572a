// How far a graph search looks past the rows that it is about to settle.
//
// The search ends when no candidate ranks below the worst of a pool of the best rows found. The
// user may fix that pool. Otherwise it grows for as long as the query proves hard.
#pragma once

#include <cstddef>
#include <cstdint>

#include "api/core.h"
#include "search/pending_rows.h"

namespace pgdisk {

// What a scan takes k to be, at least.
inline constexpr size_t kUsualRowCount = 10;

class StopRule {
 public:
  StopRule() = default;
  explicit StopRule(const CoreQuery& query)
      : fixed_pool_(query.pool), is_strict_(query.order == CORE_ORDER_STRICT) {}

  bool is_automatic() const { return fixed_pool_ == 0; }

  // These are for a batch of `count` rows that follows `settled` others.
  size_t pool_size(uint64_t settled, size_t count) const;
  float margin(uint64_t settled, size_t count) const;

  // To be asked when the first batch's search has ended. True if the pool has grown.
  bool grow_if_hard(const PendingRows& found, size_t count);
  void widen(size_t rows) { extra_rows_ += rows; }
  bool is_widened() const { return extra_rows_ > 0; }

 private:
  size_t fixed_pool_ = 0;
  bool is_strict_ = false;
  float effort_ = 1;
  size_t extra_rows_ = 0;
};

}  // namespace pgdisk
