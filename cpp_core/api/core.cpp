#include "api/core.h"

#include <cstdio>
#include <new>

#include "base/failure.h"
#include "build/builder.h"
#include "inspect/inspect.h"
#include "layout/backlog.h"
#include "learn/learn.h"
#include "merge/batch_inserter.h"
#include "search/calibrator.h"
#include "search/scan.h"
#include "update/backlog_writer.h"
#include "update/bulk_delete.h"
#include "update/vacuum.h"

struct CoreBuild : pgdisk::Builder {
  using Builder::Builder;
};
struct CoreInserter : pgdisk::BatchInserter {
  using BatchInserter::BatchInserter;
};
struct CoreScan : pgdisk::Scan {
  using Scan::Scan;
};

namespace {

CoreError last_error;

bool fail(CoreErrorKind kind, const char* message) {
  last_error.kind = kind;
  std::snprintf(last_error.message, sizeof last_error.message, "%s", message);
  return false;
}

// The one place where exceptions end.
template <class Body>
bool guarded(Body body) noexcept {
  try {
    body();
    return true;
  } catch (const pgdisk::HostFailure&) {
    return fail(CORE_ERROR_HOST, "");
  } catch (const pgdisk::Damage& damage) {
    return fail(CORE_ERROR_DAMAGED, damage.what());
  } catch (const pgdisk::LimitExceeded& limit) {
    return fail(CORE_ERROR_LIMIT, limit.what());
  } catch (const std::bad_alloc&) {
    return fail(CORE_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& other) {
    return fail(CORE_ERROR_INTERNAL, other.what());
  } catch (...) {
    return fail(CORE_ERROR_INTERNAL, "unknown exception");
  }
}

template <class Body>
bool with_index(const CorePages* pages, Body body) noexcept {
  return guarded([&] {
    pgdisk::Index index(*pages);
    body(index);
  });
}

}  // namespace

const CoreError* core_last_error(void) { return &last_error; }

CoreShape core_shape(const CoreOptions* options) {
  return pgdisk::Shape::choose(*options).summary();
}

bool core_build_create(const CoreBuildHost* host, const CoreOptions* options, size_t memory_bytes,
                       int threads, CoreBuild** build) {
  return guarded([&] { *build = new CoreBuild(*host, *options, memory_bytes, threads); });
}

bool core_build_add(CoreBuild* build, CoreRow row, CoreKey key, const void* vector) {
  return guarded([&] { build->add(row, key, vector); });
}

bool core_build_finish(CoreBuild* build) {
  return guarded([&] { build->finish(); });
}

void core_build_free(CoreBuild* build) { delete build; }

bool core_inserter_create(const CorePages* pages, const CoreInsertHost* host,
                          CoreInserter** inserter) {
  return guarded([&] { *inserter = new CoreInserter(*pages, *host); });
}

bool core_insert(CoreInserter* inserter, CoreRow row, CoreKey key, const void* vector,
                 CoreArrival arrival, bool* holds_rows) {
  return guarded([&] { *holds_rows = inserter->insert({row, key, arrival, vector}); });
}

bool core_inserter_flush(CoreInserter* inserter) {
  return guarded([&] { inserter->flush(); });
}

void core_inserter_free(CoreInserter* inserter) { delete inserter; }

bool core_link_backlog(const CorePages* pages, size_t most_rows, int beam_width) {
  return with_index(pages, [&](auto& index) {
    pgdisk::Inserter inserter(index, beam_width);
    pgdisk::link_backlog(index, inserter, most_rows);
  });
}

bool core_scan_create(const CorePages* pages, const CoreScanHost* host, CoreScan** scan) {
  return guarded([&] { *scan = new CoreScan(*pages, *host); });
}

bool core_scan_start(CoreScan* scan, const CoreQuery* query) {
  return guarded([&] { scan->start(*query); });
}

bool core_scan_next(CoreScan* scan, bool previous_used, CoreRow* row) {
  return guarded([&] { *row = scan->next(previous_used); });
}

void core_scan_expect(CoreScan* scan, double further_rows) { scan->expect(further_rows); }

CoreScanCounts core_scan_counts(const CoreScan* scan) { return scan->counts(); }

void core_scan_free(CoreScan* scan) { delete scan; }

bool core_remove_rows(const CorePages* pages, const CoreRowVisitor* visitor,
                      CoreVacuumCounts* counts) {
  return with_index(pages, [&](auto& index) { *counts = pgdisk::remove_rows(index, *visitor); });
}

bool core_consolidate(const CorePages* pages, size_t memory_bytes, CoreVacuumCounts* counts,
                      bool* examined) {
  return guarded([&] {
    // Most VACUUMs end here, and need not load the codec.
    pgdisk::Pages plain_pages(*pages);
    const auto meta = pgdisk::Metapage::read(plain_pages);
    const bool has_backlog = pgdisk::Backlog::size(plain_pages, meta) > 0;
    *examined = false;
    if (!has_backlog && !pgdisk::needs_consolidation(meta)) return;

    pgdisk::Index index(*pages);
    if (has_backlog) pgdisk::link_whole_backlog(index);
    if (!pgdisk::needs_consolidation(meta)) return;
    const std::optional<CoreVacuumCounts> found = pgdisk::consolidate(index, memory_bytes);
    *examined = found.has_value();
    if (!found) return;
    *counts = *found;
    pgdisk::recalibrate(index, meta.dead_records, found->rows);
    pgdisk::count_replaced_records(index, meta.dead_records);
  });
}

bool core_learn(const CorePages* pages, const void* const* queries, size_t count,
                size_t memory_bytes, int threads, uint64_t* used) {
  return with_index(pages, [&](auto& index) {
    *used = pgdisk::learn_sample(index, {queries, count}, {memory_bytes, threads});
  });
}

bool core_learn_again(const CorePages* pages, size_t memory_bytes, int threads) {
  return guarded([&] {
    constexpr auto kOccasion = pgdisk::Occasion::kUpkeep;
    pgdisk::Pages plain_pages(*pages);
    if (!pgdisk::should_learn_again(pgdisk::Metapage::read(plain_pages), kOccasion)) return;
    pgdisk::Index index(*pages);
    pgdisk::learn_again(index, kOccasion, {memory_bytes, threads});
  });
}

bool core_calibrate(const CorePages* pages) {
  return with_index(pages, [&](auto& index) { pgdisk::calibrate(index); });
}

bool core_summary(const CorePages* pages, CoreSummary* summary) {
  return guarded([&] {
    pgdisk::Pages plain_pages(*pages);
    const pgdisk::Metapage meta = pgdisk::Metapage::read(plain_pages);
    *summary = {.format_version = static_cast<int>(meta.version),
                .dimensions = meta.shape.source_dims,
                .has_row_codes = meta.has_row_table(),
                .live_records = meta.live_records,
                .dead_records = meta.dead_records,
                .unlinked_rows = pgdisk::Backlog::size(plain_pages, meta)};
  });
}

bool core_stats(const CorePages* pages, CoreStats* stats) {
  return with_index(pages, [&](auto& index) { *stats = pgdisk::collect_stats(index); });
}

bool core_verify(const CorePages* pages, const CoreRowVisitor* visitor, bool quiescent) {
  return with_index(pages, [&](auto& index) { pgdisk::verify(index, *visitor, quiescent); });
}

bool core_prewarm(const CorePages* pages, uint32_t max_pages, uint32_t* pages_read) {
  return with_index(pages, [&](auto& index) { *pages_read = pgdisk::prewarm(index, max_pages); });
}
