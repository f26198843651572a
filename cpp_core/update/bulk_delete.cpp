#include "update/bulk_delete.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "update/census.h"

namespace pgdisk {
namespace {

// The sweep's rows that the visitor calls dead, ascending.
std::vector<CoreRow> find_dead_rows(Index& index, const Sweep& sweep,
                                    const CoreRowVisitor& visitor) {
  std::vector<CoreRow> rows;
  for (size_t i = 0; i < sweep.size(); ++i) {
    sweep[i].for_each_row([&](CoreRow row) { rows.push_back(row); });
  }
  const auto verdicts = std::make_unique<bool[]>(rows.size());
  call_host(index.pages().guard(), [&] {
    visitor.visit(visitor.context, rows.data(), static_cast<int>(rows.size()), verdicts.get());
  });
  size_t at = 0;
  std::erase_if(rows, [&](CoreRow) { return !verdicts[at++]; });
  std::ranges::sort(rows);
  return rows;
}

}  // namespace

CoreVacuumCounts remove_rows(Index& index, const CoreRowVisitor& visitor) {
  RecordStore& store = index.store();
  Census census;
  for (Sweep sweep(store); sweep.next();) {
    census.add(store, sweep);
    const std::vector<CoreRow> dead_rows = find_dead_rows(index, sweep, visitor);
    const auto is_dead = [&](CoreRow row) { return std::ranges::binary_search(dead_rows, row); };

    std::vector<Id> affected;
    for (size_t i = 0; i < sweep.size(); ++i) {
      bool is_affected = is_spent(sweep[i]);
      sweep[i].for_each_row([&](CoreRow row) { is_affected = is_affected || is_dead(row); });
      if (is_affected) affected.push_back(sweep.id(i));
    }
    store.edit(affected, [&](MutableRecord record) {
      for (size_t position = 0; position < record.row_capacity(); ++position) {
        if (!is_dead(record.row(position))) continue;
        record.set_row(position, 0);
        --census.counts.rows;
        ++census.counts.rows_removed;
      }
      if (is_spent(record)) {
        record.header().kind = record.is_list() ? Kind::kDeadList : Kind::kTombstone;
        --census.live;
        ++census.dead;
      }
      return true;
    });
  }
  if (census.dead != index.meta().dead_records) census.save(index);
  return census.counts;
}

}  // namespace pgdisk
