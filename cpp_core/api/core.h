/*
 * The core's entry points from C. The types that they take are in types/.
 *
 * No exception leaves these functions and no server error passes through them. One that returns
 * false has failed, and core_last_error says why; its object may then only be freed. The free
 * functions never call the host, so they are safe during an abort. Host structs are copied.
 */
#ifndef PGDISK_CORE_H
#define PGDISK_CORE_H

#include "types/core_costs.h"
#include "types/core_host.h"
#include "types/core_types.h"

#ifdef __cplusplus
extern "C"
{
#endif

typedef enum CoreErrorKind
{
	CORE_ERROR_HOST, /* a callback raised it; the host still holds it */
	CORE_ERROR_OUT_OF_MEMORY,
	CORE_ERROR_DAMAGED, /* the message names the block */
	CORE_ERROR_LIMIT,
	CORE_ERROR_INTERNAL
} CoreErrorKind;

typedef struct CoreError
{
	CoreErrorKind kind;
	char message[256];
} CoreError;

const CoreError *core_last_error(void);

CoreShape core_shape(const CoreOptions *options);

/* Build. With no rows added, it writes an empty index. In one without keys, every key is 0. */

typedef struct CoreBuild CoreBuild;

/* `threads` counts the caller's own. The others block every signal and only compute. */
bool core_build_create(const CoreBuildHost *host, const CoreOptions *options, size_t memory_bytes,
					   int threads, CoreBuild **build);
bool core_build_add(CoreBuild *build, CoreRow row, CoreKey key, const void *vector);
bool core_build_finish(CoreBuild *build);
void core_build_free(CoreBuild *build);

/*
 * Insert. One inserter serves any number of rows. It may hold them back until it is flushed, and no
 * scan finds them meanwhile. Freeing it drops those.
 */

typedef struct CoreInserter CoreInserter;

bool core_inserter_create(const CorePages *pages, const CoreInsertHost *host,
						  CoreInserter **inserter);
bool core_insert(CoreInserter *inserter, CoreRow row, CoreKey key, const void *vector,
				 CoreArrival arrival, bool *holds_rows);
bool core_inserter_flush(CoreInserter *inserter);
void core_inserter_free(CoreInserter *inserter);

/* Links up to so many rows of the backlog, the oldest first. */
bool core_link_backlog(const CorePages *pages, size_t most_rows, int beam_width);

/* Scan. One scan serves any number of queries, and holds no page between calls. */

typedef struct CoreScan CoreScan;

bool core_scan_create(const CorePages *pages, const CoreScanHost *host, CoreScan **scan);
bool core_scan_start(CoreScan *scan, const CoreQuery *query);

/*
 * Sets *row, to 0 at the end. `previous_used` may be false if the last row is known to have been
 * filtered out, so that strict order need not be kept against it.
 */
bool core_scan_next(CoreScan *scan, bool previous_used, CoreRow *row);

/*
 * Says how many more rows the scan will probably be asked for, from the share that has passed the
 * filter so far: (limit - passed) * (read + 1) / (passed + 1). The scan then weighs the filter
 * again.
 */
void core_scan_expect(CoreScan *scan, double further_rows);
CoreScanCounts core_scan_counts(const CoreScan *scan);
void core_scan_free(CoreScan *scan);

/* Vacuum. The host runs one at a time on an index. */

/* Shows the visitor every stored row, forgets the dead ones and notes every page's room. */
bool core_remove_rows(const CorePages *pages, const CoreRowVisitor *visitor,
					  CoreVacuumCounts *counts);

/*
 * Links the backlog. Then repairs the graph around tombstones and frees their slots, unless there
 * are too few for that to pay: in that case it sets *examined to false, and leaves counts unset.
 */
bool core_consolidate(const CorePages *pages, size_t memory_bytes, CoreVacuumCounts *counts,
					  bool *examined);

/* Learning. Others may read and write the index meanwhile. It does nothing in format 1. */

/*
 * Fits the index to a sample of its queries, which it keeps. Sets *used to the number that it can
 * search its graph with. If that is 0, nothing has changed.
 */
bool core_learn(const CorePages *pages, const void *const *queries, size_t count,
				size_t memory_bytes, int threads, uint64_t *used);

/*
 * After a build or VACUUM: fits the index to its sample and, under inner product, to its own rows,
 * if many are new. Otherwise it reads only the metapage.
 */
bool core_learn_again(const CorePages *pages, size_t memory_bytes, int threads);

/* Calibration */

/* Measures afresh how many rows searches of this index miss. A build should be followed by it. */
bool core_calibrate(const CorePages *pages);

/* Inspection */

/* What one or two pages tell. */
typedef struct CoreSummary
{
	int format_version;
	int dimensions;
	bool has_row_codes;    /* an index of format 1 has none */
	uint64_t live_records; /* an estimate */
	uint64_t dead_records; /* awaiting consolidation */
	uint64_t unlinked_rows;
} CoreSummary;

bool core_summary(const CorePages *pages, CoreSummary *summary);

bool core_stats(const CorePages *pages, CoreStats *stats);

/*
 * Checks every page and record, and shows the visitor every row. If nothing can change the index
 * meanwhile (`quiescent`), also checks edges, lists and reachability. Fails with
 * CORE_ERROR_DAMAGED.
 */
bool core_verify(const CorePages *pages, const CoreRowVisitor *visitor, bool quiescent);

/* Reads up to max_pages pages, those that searches touch most first. */
bool core_prewarm(const CorePages *pages, uint32_t max_pages, uint32_t *pages_read);

#ifdef __cplusplus
}
#endif

#endif
