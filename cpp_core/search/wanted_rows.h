// Which rows a query asks for, by their distances: its skips and its cutoff.
#pragma once

#include <cmath>

#include "search/pending_rows.h"

namespace pgdisk {

class WantedRows {
 public:
  WantedRows() = default;
  WantedRows(const CoreQuery& query, Metric metric)
      : numbers_(!query.skip_numbers), nans_(!query.skip_nans), nulls_(!query.skip_nulls) {
    // No number is above infinity or NaN.
    if (query.has_cutoff && query.cutoff < kInfinity) {
      cutoff_ = to_key(metric.score_of(query.cutoff));
    }
  }

  bool has_numbers() const { return numbers_; }
  bool has_cutoff() const { return cutoff_ != kNanKey; }
  Key cutoff() const { return cutoff_; }

  bool contains(Key exact) const {
    if (exact == kNullKey) return nulls_;
    return exact == kNanKey ? nans_ : numbers_ && exact <= cutoff_;
  }

  // A row that fails this is lost for good, so its interval is taken at twice its width.
  bool may_be_within_cutoff(Interval interval) const {
    if (interval.low <= cutoff_) return true;
    const float low = to_bound(interval.low);
    return to_key(low - (to_bound(interval.high) - low) / 2) <= cutoff_;
  }

 private:
  bool numbers_ = true;
  bool nans_ = true;
  bool nulls_ = true;
  Key cutoff_ = kNanKey;
};

}  // namespace pgdisk
