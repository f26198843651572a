#pragma once

#include <algorithm>

#include "layout/metapage.h"
#include "types/core_costs.h"

namespace pgdisk {

// Of ranking every row, in microseconds, with every page in memory.
inline double pass_time(const Metapage& meta) {
  const int dims = meta.shape.source_dims;
  if (meta.has_row_table()) return core_code_pass_time(dims, meta.live_records, meta.row_leaves);
  // A sweep copies the free slots too, which takes about half the time of a record.
  const double slots = static_cast<double>(meta.known_blocks) *
                       static_cast<double>(meta.shape.slots_per_page()) /
                       (meta.shape.update_combining != 0 ? 2 : 1);
  const double records = meta.live_records;
  return (records + std::max(slots - records, 0.0) / 2) * core_pass_time_per_record(dims);
}

}  // namespace pgdisk
