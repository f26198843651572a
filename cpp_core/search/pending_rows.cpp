#include "search/pending_rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/failure.h"
#include "base/numbers.h"

namespace pgdisk {
namespace {

int64_t mirror(int64_t bits) { return bits < 0 ? bits ^ INT64_MAX : bits; }

}  // namespace

Key to_key(double score) {
  // Adding zero turns -0 into 0.
  return std::isnan(score) ? kNanKey : mirror(std::bit_cast<int64_t>(score + 0.0));
}

float to_bound(Key key) {
  if (key >= to_key(std::numeric_limits<float>::max())) return kInfinity;
  if (key <= to_key(std::numeric_limits<float>::lowest())) return -kInfinity;
  const auto score = std::bit_cast<double>(mirror(key));
  const auto rounded = static_cast<float>(score);
  return rounded < score ? std::nextafter(rounded, kInfinity) : rounded;
}

bool PendingRows::exact_key(CoreRow row, Key* key) {
  double distance = 0;
  CoreDistanceKind kind{};
  call_host(guard_, [&] { kind = host_.exact_distance(host_.context, row, &distance); });
  ++rechecks_;
  *key = kind == CORE_DISTANCE_NULL ? kNullKey : to_key(metric_.score_of(distance));
  return kind != CORE_DISTANCE_ROW_INVISIBLE;
}

void PendingRows::sort(size_t count) {
  const auto nearer = [](const PendingRow& a, const PendingRow& b) {
    return a.high != b.high ? a.high < b.high : a.row < b.row;
  };
  const auto middle = rows_.begin() + static_cast<ptrdiff_t>(std::min(count, rows_.size()));
  std::partial_sort(rows_.begin(), middle, rows_.end(), nearer);
}

template <class InDoubt>
bool PendingRows::recheck(size_t tolerated, InDoubt in_doubt) {
  const auto needs_recheck = [&](size_t i) { return !rows_[i].is_exact() && in_doubt(i); };
  size_t doubtful = 0;
  for (size_t i = 0; i < rows_.size(); ++i) doubtful += needs_recheck(i) ? 1 : 0;
  if (doubtful <= tolerated) return false;

  for (size_t i = 0; i < rows_.size(); ++i) {
    if (!needs_recheck(i)) continue;
    PendingRow& pending = rows_[i];
    if (!exact_key(pending.row, &pending.high)) pending.row = 0;
    pending.low = pending.high;
  }
  std::erase_if(rows_, [](const PendingRow& pending) { return pending.row == 0; });
  return true;
}

bool PendingRows::recheck_boundary(size_t count, size_t tolerated) {
  // NULLs, NaNs and extreme rows have open intervals, and none may be taken on trust.
  const auto is_open = [&](size_t i) { return i < count && rows_[i].high == kNullKey; };
  if (recheck(0, is_open)) return true;
  if (rows_.size() <= count) return false;

  const Interval last = rows_[count - 1];
  Key lowest_outside = kNullKey;
  for (size_t i = count; i < rows_.size(); ++i) {
    // The same interval means the same vector, and then either row will do.
    if (rows_[i].low != last.low || rows_[i].high != last.high || last.high == kNullKey) {
      lowest_outside = std::min(lowest_outside, rows_[i].low);
    }
  }
  if (lowest_outside >= last.high) return false;
  return recheck(tolerated, [&](size_t i) {
    return i < count ? rows_[i].high > lowest_outside : rows_[i].low < last.high;
  });
}

// Copies overlap too. Vectors that are stored alike may still differ in the operator's last digits.
bool PendingRows::recheck_overlaps(size_t count) {
  count = std::min(count, rows_.size());
  const Key last_high = highest(count);
  std::vector<bool> overlaps(count);
  Key lowest_after = kNullKey;
  for (size_t i = rows_.size(); i-- > 0;) {
    const Interval row = rows_[i];
    if (i < count) {
      overlaps[i] =
          row.high > lowest_after || row.high == kNullKey || (i > 0 && row.low < rows_[i - 1].high);
    }
    lowest_after = std::min(lowest_after, row.low);
  }
  return recheck(0, [&](size_t i) { return i < count ? overlaps[i] : rows_[i].low < last_high; });
}

bool PendingRows::recheck_all(size_t count) {
  const Key last_high = highest(count);
  return recheck(0, [&](size_t i) { return rows_[i].low <= last_high; });
}

void PendingRows::prefetch(size_t count) const {
  std::array<CoreRow, CORE_MAX_BEAM_WIDTH> first;
  count = std::min({count, rows_.size(), first.size()});
  for (size_t i = 0; i < count; ++i) first[i] = rows_[i].row;
  call_host(guard_,
            [&] { host_.prefetch_rows(host_.context, first.data(), static_cast<int>(count)); });
}

void PendingRows::take(size_t count, std::vector<PendingRow>& out) {
  const auto end = rows_.begin() + static_cast<ptrdiff_t>(std::min(count, rows_.size()));
  out.assign(rows_.begin(), end);
  rows_.erase(rows_.begin(), end);
}

}  // namespace pgdisk
