#include "layout/row_cursor.h"

#include <algorithm>
#include <array>

#include "simd/touch.h"

namespace pgdisk {
namespace {

constexpr size_t kLeavesPerPlan = CORE_MAX_BEAM_WIDTH;
// How many leaves ahead the CPU's cache is warmed, and for how many rows of each.
constexpr size_t kLeavesAhead = 4;
constexpr size_t kRowsTouched = 16;

constexpr CoreRow kFirstRow = 0;

float blocks_between(CoreRow low, CoreRow high) {
  return static_cast<float>(static_cast<int64_t>(high / kRowsPerBlock - low / kRowsPerBlock));
}
float offsets_between(CoreRow low, CoreRow high) {
  return static_cast<float>(static_cast<int64_t>(high % kRowsPerBlock - low % kRowsPerBlock));
}

// As leaf.find(row), from position `low` on, looking near `guess` first.
size_t find_near(RowPage leaf, CoreRow row, size_t low, size_t guess) {
  size_t high = leaf.size();
  if (low >= high) return high;
  size_t at = std::clamp(guess, low, high - 1);
  for (size_t step = 1; at >= low && at < high; step *= 2) {
    const CoreRow found = leaf.key(at).row();
    if (found == row) return at;
    if (found < row) {
      low = at + 1;
      at += step;
    } else {
      high = at;
      at -= step;
    }
  }
  return leaf.find(row, low, high);
}

}  // namespace

RowCursor::RowCursor(const RowTable& table)
    : table_(table), parent_(std::make_unique<RowPageBuffer>(table.code_bytes())) {
  start_on_all_rows();
}

void RowCursor::start_on_all_rows() {
  start({&kFirstRow, 1});
  wants_all_ = true;
}

void RowCursor::start(std::span<const CoreRow> wanted) {
  wanted_ = wanted;
  wants_all_ = false;
  unplanned_ = {0, 0};
  visits_.clear();
  next_visit_ = 0;
}

CoreRow RowCursor::end_of(CoreRow wanted) const {
  if (wants_all_) return kEndOfRows;
  return wanted + (is_whole_block(wanted) ? kRowsPerBlock : 1);
}

void RowCursor::advance_to(CoreRow row) {
  unplanned_.row = row;
  while (unplanned_.at < wanted_.size() && end_of(wanted_[unplanned_.at]) <= row) ++unplanned_.at;
}

void RowCursor::plan_visits() {
  visits_.clear();
  next_visit_ = 0;
  std::array<uint32_t, kLeavesPerPlan> blocks;
  const RowPageBuffer& parent = *parent_;
  size_t child = 0;
  while (visits_.size() < kLeavesPerPlan && unplanned_.at < wanted_.size()) {
    const CoreRow row = std::max(unplanned_.row, wanted_[unplanned_.at]);
    if (row < parent_low_ || row >= parent.header().high) {
      table_.pages().yield();
      table_.read(row, 1, [&](RowPage page, uint32_t) { parent_->assign(page); });
      parent_low_ = parent.header().level == 0 ? 0 : parent.key(0).row();
    }
    Visit visit{unplanned_, table_.root(), 0, kEndOfRows};
    bool is_empty = false;
    if (parent.header().level > 0) {
      child = find_near(parent, row + 1, 1, child + 2) - 1;
      const RowKey key = parent.key(child);
      visit = {unplanned_, key.target, key.row(), std::max(parent.high_of(child), row + 1)};
      is_empty = key.tag() == RowKey::kEmptyLeaf;
    }
    advance_to(visit.high);
    if (is_empty) continue;
    blocks[visits_.size()] = visit.block;
    visits_.push_back(visit);
  }
  if (visits_.empty()) return;

  for (size_t i = 0; i < std::min(kLeavesAhead, visits_.size()); ++i) touch(visits_[i]);
  std::array<bool, kLeavesPerPlan> missed;
  table_.pages().prefetch({blocks.data(), visits_.size()}, missed.data());
  leaves_missed_ += std::count(missed.begin(), missed.begin() + std::ssize(visits_), true);
}

// Right if the heap's blocks hold equally many rows, as they nearly do when rows are of one size.
size_t RowCursor::guess_position(const Visit& visit, CoreRow row) const {
  const float guess =
      blocks_between(visit.low, row) * keys_per_block_ + offsets_between(visit.low, row) + 0.5F;
  constexpr size_t kMostKeys = RowPage::kRoom / sizeof(RowKey);
  return static_cast<size_t>(std::clamp(guess, 0.0F, float{kMostKeys}));
}

void RowCursor::touch(const Visit& visit) const {
  const uint8_t* page = table_.pages().last_address(visit.block);
  if (page == nullptr) return;
  simd::touch(page + kPageKindOffset, 1);
  const RowPage leaf(page, table_.code_bytes());
  const size_t end = std::min(visit.from.at + kRowsTouched, wanted_.size());
  for (size_t at = visit.from.at; at < end && wanted_[at] < visit.high; ++at) {
    const size_t position = guess_position(visit, std::max(wanted_[at], visit.low));
    simd::touch(page + RowPage::key_offset(position), sizeof(RowKey));
    if ((position + 1) * leaf.code_bytes() <= RowPage::kRoom) {
      simd::touch(page + leaf.code_offset(position), leaf.code_bytes());
    }
  }
}

bool RowCursor::next(FunctionRef<void(std::span<const RowEntry>, uint32_t)> use) {
  if (next_visit_ == visits_.size()) {
    table_.pages().yield();
    plan_visits();
    if (visits_.empty()) return false;
  }
  if (next_visit_ + kLeavesAhead < visits_.size()) touch(visits_[next_visit_ + kLeavesAhead]);
  Visit visit = visits_[next_visit_++];
  ++leaves_read_;

  const auto read = [&](RowPage leaf, uint32_t block) {
    collect(leaf, visit);
    if (!entries_.empty()) use(entries_, block);
  };
  const CoreRow first = std::max(visit.from.row, wanted_[visit.from.at]);
  {
    const PageLock lock(table_.pages(), visit.block, Access::kRead);
    const RowPage leaf = table_.checked(lock.bytes(), visit.block);
    if (leaf.header().level == 0 && leaf.header().high == visit.high) {
      read(leaf, visit.block);
      return true;
    }
  }

  // The leaf has been split since its parent was read, so the later visits are planned again.
  table_.read(first, 0, [&](RowPage leaf, uint32_t block) {
    visit.high = leaf.header().high;
    read(leaf, block);
  });
  parent_low_ = kEndOfRows;
  next_visit_ = visits_.size();
  unplanned_ = visit.from;
  advance_to(visit.high);
  return true;
}

void RowCursor::collect(RowPage leaf, const Visit& visit) {
  if (const float blocks = blocks_between(visit.low, visit.high);
      blocks > 0 && visit.high != kEndOfRows) {
    keys_per_block_ =
        (static_cast<float>(leaf.size()) - offsets_between(visit.low, visit.high)) / blocks;
  }
  entries_.clear();
  size_t position = 0;
  for (size_t at = visit.from.at; at < wanted_.size() && wanted_[at] < visit.high; ++at) {
    const CoreRow row = std::max(wanted_[at], visit.from.row);
    const CoreRow end = end_of(wanted_[at]);
    position = find_near(leaf, row, position, guess_position(visit, row));
    for (; position < leaf.size(); ++position) {
      const RowKey key = leaf.key(position);
      if (key.row() >= end) break;
      if (key.target == kNoId) continue;
      const RowEntry& entry = entries_.emplace_back(leaf.entry(key));
      if (entry.code != nullptr) simd::touch(entry.code, leaf.code_bytes());
    }
  }
}

}  // namespace pgdisk
