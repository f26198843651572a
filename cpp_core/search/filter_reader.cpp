#include "search/filter_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>

namespace pgdisk {
namespace {

constexpr size_t kRowsPerProbe = 128;
constexpr size_t kRowsPerCall = 2048;
// In microseconds, whatever the estimate.
constexpr double kLeastRowTime = 0.02;

// A radix sort of the bits that differ. Comparing would cost as much as all the rest of a row.
void sort_rows(std::vector<CoreRow>& rows, std::vector<CoreRow>& scratch) {
  constexpr int kDigitBits = 9;
  constexpr CoreRow kDigitMask = (1 << kDigitBits) - 1;
  if (std::ranges::is_sorted(rows)) return;
  CoreRow differing = 0;
  for (const CoreRow row : rows) differing |= row ^ rows.front();
  scratch.resize(rows.size());
  while (differing != 0) {
    const int shift = std::countr_zero(differing);
    std::array<uint32_t, kDigitMask + 1> places{};
    for (const CoreRow row : rows) ++places[row >> shift & kDigitMask];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const CoreRow row : rows) scratch[places[row >> shift & kDigitMask]++] = row;
    rows.swap(scratch);
    differing &= ~(kDigitMask << shift);
  }
}

}  // namespace

void FilterReader::start(const CoreFilter* filter, CoreGuard guard, size_t memory_bytes) {
  filter_ = filter != nullptr ? *filter : CoreFilter{};
  guard_ = guard;
  state_ = State::kClosed;
  const size_t lists = filter_.root_of != nullptr ? 4 : 2;
  most_rows_ = std::max(4 * kRowsPerProbe, memory_bytes / sizeof(CoreRow) / lists);
  rows_.clear();
}

void FilterReader::open() {
  if (state_ != State::kClosed) return;
  rows_.clear();
  call_host(guard_, [&] { filter_.begin(filter_.context); });
  time_ += filter_.start_time;
  state_ = State::kOpen;
}

// False at the end.
bool FilterReader::read_more(size_t most) {
  const size_t kept = rows_.size();
  const size_t room = std::min(most, most_rows_ - kept);
  if (kept + room > rows_.capacity()) rows_.reserve(std::min(4 * (kept + room), most_rows_));
  rows_.resize(kept + room);
  int count = 0;
  call_host(guard_,
            [&] { count = filter_.next(filter_.context, &rows_[kept], static_cast<int>(room)); });
  rows_.resize(kept + count);
  if (std::any_of(rows_.end() - count, rows_.end(),
                  [](CoreRow row) { return row >= kEndOfRows; })) {
    throw std::logic_error("a filter gave an invalid row");
  }
  time_ += count * filter_.row_time;
  return count > 0;
}

bool FilterReader::probe(double most_time) {
  if (!filter_.is_incremental || has_all_rows() || rows_.size() == most_rows_) return false;
  const auto kept = static_cast<double>(rows_.size());
  const double affordable =
      (most_time - filter_.start_time) / std::max(filter_.row_time, kLeastRowTime) - kept;
  if (!(affordable >= 1)) return false;
  open();
  const double rows = std::min(affordable, std::max<double>(kRowsPerProbe, kept / 8));
  if (!read_more(static_cast<size_t>(rows))) state_ = State::kAllKept;
  return !has_all_rows();
}

void FilterReader::read_all(RowCursor& cursor, FunctionRef<void()> read) {
  open();
  bool has_dropped_rows = false;
  while (!has_all_rows()) {
    if (rows_.size() == most_rows_) {
      look_up(cursor, read);
      rows_.clear();
      has_dropped_rows = true;
    }
    if (!read_more(kRowsPerCall)) state_ = State::kAllKept;
  }
  look_up(cursor, read);
  if (has_dropped_rows) state_ = State::kClosed;
}

void FilterReader::look_up(RowCursor& cursor, FunctionRef<void()> read) {
  sort_rows(rows_, scratch_);
  scratch_.clear();
  is_noting_ = filter_.root_of != nullptr;
  cursor.start(rows_);
  read();
  if (!std::exchange(is_noting_, false)) return;

  const std::vector<CoreRow> roots = roots_of_missing_rows();
  cursor.start(roots);
  read();
}

void FilterReader::found(std::span<const RowEntry> entries) {
  if (!is_noting_) return;
  auto wanted = std::ranges::lower_bound(rows_, entries.front().row);
  for (const RowEntry& entry : entries) {
    while (wanted != rows_.end() && *wanted < entry.row) ++wanted;
    // A row that came only as part of a whole block needs no note.
    if (wanted != rows_.end() && *wanted == entry.row) scratch_.push_back(entry.row);
  }
}

std::vector<CoreRow> FilterReader::roots_of_missing_rows() const {
  std::vector<CoreRow> roots;
  auto found = scratch_.begin();
  for (const CoreRow row : rows_) {
    while (found != scratch_.end() && *found < row) ++found;
    if (is_whole_block(row) || (found != scratch_.end() && *found == row)) continue;
    CoreRow root = 0;
    call_host(guard_, [&] { root = filter_.root_of(filter_.context, row); });
    if (root != row && !is_whole_block(root) && root < kEndOfRows) roots.push_back(root);
  }
  std::ranges::sort(roots);
  return roots;
}

}  // namespace pgdisk
