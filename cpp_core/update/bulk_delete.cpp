#include "update/bulk_delete.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "layout/row_cursor.h"
#include "update/census.h"

namespace pgdisk {
namespace {

// Dead rows are collected so many at a time, so that records on one page are changed together.
constexpr size_t kDeadRowsPerRound = 32768;

// Leaves in `rows` those that the visitor calls dead, in their order.
void keep_dead_rows(Index& index, const CoreRowVisitor& visitor, std::vector<CoreRow>& rows) {
  const auto verdicts = std::make_unique<bool[]>(rows.size());
  call_host(index.pages().guard(), [&] {
    visitor.visit(visitor.context, rows.data(), static_cast<int>(rows.size()), verdicts.get());
  });
  size_t at = 0;
  std::erase_if(rows, [&](CoreRow) { return !verdicts[at++]; });
}

// `dead_rows` ascend. Returns the number removed.
size_t remove_from(MutableRecord record, std::span<const CoreRow> dead_rows) {
  size_t removed = 0;
  for (size_t position = 0; position < record.row_capacity(); ++position) {
    const CoreRow row = record.row(position);
    if (row == 0 || !std::ranges::binary_search(dead_rows, row)) continue;
    record.set_row(position, 0);
    ++removed;
  }
  return removed;
}

// Format 1 has only its records to find rows in.
CoreVacuumCounts remove_by_sweep(Index& index, const CoreRowVisitor& visitor) {
  RecordStore& store = index.store();
  Census census;
  std::vector<CoreRow> dead_rows;
  for (Sweep sweep(store); sweep.next();) {
    census.add(store, sweep);
    dead_rows.clear();
    for (size_t i = 0; i < sweep.size(); ++i) {
      sweep[i].for_each_row([&](CoreRow row) { dead_rows.push_back(row); });
    }
    keep_dead_rows(index, visitor, dead_rows);
    std::ranges::sort(dead_rows);

    std::vector<Id> affected;
    for (size_t i = 0; i < sweep.size(); ++i) {
      bool is_affected = is_spent(sweep[i]);
      sweep[i].for_each_row([&](CoreRow row) {
        is_affected = is_affected || std::ranges::binary_search(dead_rows, row);
      });
      if (is_affected) affected.push_back(sweep.id(i));
    }
    store.edit(affected, [&](MutableRecord record) {
      const size_t removed = remove_from(record, dead_rows);
      census.counts.rows -= removed;
      census.counts.rows_removed += removed;
      if (kill_if_spent(record)) {
        --census.live;
        ++census.dead;
      }
      return true;
    });
  }
  if (census.dead != index.meta().dead_records) census.save(index);
  return census.counts;
}

// The records lose their rows first, so that a stored row never lacks its entry. If a round is cut
// short, the next VACUUM meets those entries again, and counts their dead records then.
void remove_round(Index& index, std::vector<CoreRow>& rows, std::vector<Id>& ids) {
  RecordStore& store = index.store();
  std::ranges::sort(rows);
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  uint32_t dead = 0;
  store.edit_many(ids, [&](MutableRecord record) {
    const bool has_lost_rows = remove_from(record, rows) > 0;
    const bool is_killed = kill_if_spent(record);
    dead += record.is_dead() ? 1 : 0;
    return has_lost_rows || is_killed;
  });
  Metapage::edit(index.pages(), [&](Metapage& meta) {
    meta.live_records -= std::min(meta.live_records, dead);
    meta.dead_records += dead;
  });
  index.row_table()->remove(rows);
  rows.clear();
  ids.clear();
}

CoreVacuumCounts remove_by_table(Index& index, const CoreRowVisitor& visitor) {
  CoreVacuumCounts counts{};
  std::vector<CoreRow> dead_rows;
  std::vector<Id> their_ids;
  std::vector<RowEntry> entries;
  std::vector<CoreRow> rows;
  const auto copy = [&](std::span<const RowEntry> found, uint32_t) {
    entries.assign(found.begin(), found.end());
  };
  for (RowCursor cursor(*index.row_table()); cursor.next(copy); entries.clear()) {
    index.pages().yield();
    rows.resize(entries.size());
    std::ranges::transform(entries, rows.begin(), &RowEntry::row);
    keep_dead_rows(index, visitor, rows);
    counts.rows += entries.size() - rows.size();
    counts.rows_removed += rows.size();

    auto entry = entries.begin();
    for (const CoreRow row : rows) {
      entry = std::ranges::find(entry, entries.end(), row, &RowEntry::row);
      dead_rows.push_back(row);
      if (index.store().is_in_file(entry->id)) their_ids.push_back(entry->id);
    }
    if (dead_rows.size() >= kDeadRowsPerRound) remove_round(index, dead_rows, their_ids);
  }
  if (!dead_rows.empty()) remove_round(index, dead_rows, their_ids);
  counts.empty_pages = advertise_vacant_regions(index.store());
  return counts;
}

}  // namespace

CoreVacuumCounts remove_rows(Index& index, const CoreRowVisitor& visitor) {
  return index.row_table() != nullptr ? remove_by_table(index, visitor)
                                      : remove_by_sweep(index, visitor);
}

}  // namespace pgdisk
