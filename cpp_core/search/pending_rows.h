// Rows that a scan has found and not yet returned, and the order to return them in.
//
// A stored vector is rounded, so it gives a row only an interval. Where intervals leave a choice
// open that matters, the host computes the operator's own value. An interval that turns out wrong
// can cost recall but not order, since a strict scan returns no row without that value.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "quantize/metric.h"

namespace pgdisk {

// A score as an integer that sorts as PostgreSQL does: numbers, then NaN, then NULL.
using Key = int64_t;
inline constexpr Key kNullKey = INT64_MAX;
inline constexpr Key kNanKey = kNullKey - 1;
Key to_key(double score);
// Rounded up, and infinite for NaN and NULL.
float to_bound(Key key);

struct Interval {
  Key low;
  Key high;
};

struct PendingRow : Interval {
  CoreRow row;

  bool is_exact() const { return low == high; }
};

class PendingRows {
 public:
  PendingRows(const CoreScanHost& host, CoreGuard guard, Metric metric)
      : host_(host), guard_(guard), metric_(metric) {}

  // In order of arrival, until they are sorted.
  std::span<const PendingRow> rows() const { return rows_; }
  uint64_t rechecks() const { return rechecks_; }

  void clear() { rows_.clear(); }
  void add(Interval interval, CoreRow row) { rows_.push_back({interval, row}); }
  template <class Keep>
  void keep_if(Keep keep) {
    std::erase_if(rows_, std::not_fn(keep));
  }

  // Moves the `count` nearest rows to the front, in order.
  void sort(size_t count);
  // The most that one of those may score.
  Key highest(size_t count) const {
    return rows_.empty() ? INT64_MIN : rows_[std::min(count, rows_.size()) - 1].high;
  }

  // These follow sort(count). They recheck the rows in doubt, and return whether there were any;
  // the caller then sorts again.
  //
  // In doubt is whether a row belongs among the first `count`. Up to `tolerated` may stay so.
  bool recheck_boundary(size_t count, size_t tolerated);
  // In doubt is also their order.
  bool recheck_overlaps(size_t count);
  // In doubt is any row that may belong among them and has no exact value yet.
  bool recheck_all(size_t count);

  // Starts reading the table pages of the first rows.
  void prefetch(size_t count) const;

  void take(size_t count, std::vector<PendingRow>& out);

  // False if the row is invisible.
  bool exact_key(CoreRow row, Key* key);

 private:
  template <class InDoubt>
  bool recheck(size_t tolerated, InDoubt in_doubt);

  CoreScanHost host_;
  CoreGuard guard_;
  Metric metric_;
  std::vector<PendingRow> rows_;
  uint64_t rechecks_ = 0;
};

}  // namespace pgdisk
