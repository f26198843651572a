/*
 * The diskann.* settings.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/plancache.h"

#include "api/core.h"
#include "server/compat.h"
#include "server/settings.h"

#define DEFAULT_BEAM_WIDTH 8

/*
 * Defining a setting assigns it the value that the session gave it before the library was loaded.
 * The server would refuse that, and forget the value, if the library loads during a parallel query.
 */
#define SETTING_FLAGS (GUC_EXPLAIN | COMPAT_GUC_ALLOW_IN_PARALLEL)

int diskann_l_value_is = 0;
double diskann_target_recall = CORE_DEFAULT_TARGET_RECALL;
int diskann_beam_width = DEFAULT_BEAM_WIDTH;
int diskann_iterative_search = DISKANN_ITERATIVE_RELAXED;
int diskann_io_method = DISKANN_IO_AUTO;
bool diskann_defer_linking = true;
bool diskann_stream_cursors = false;
bool diskann_explain_unused_index = false;

static const struct config_enum_entry iterative_searches[] = {
	{"relaxed_order", DISKANN_ITERATIVE_RELAXED, false},
	{"strict_order", DISKANN_ITERATIVE_STRICT, false},
	{"off", DISKANN_ITERATIVE_OFF, false},
	{NULL, 0, false},
};

static const struct config_enum_entry io_methods[] = {
	{"auto", DISKANN_IO_AUTO, false},
	{"aio", DISKANN_IO_AIO, false},
	{"io_uring", DISKANN_IO_URING, false},
	{"fadvise", DISKANN_IO_FADVISE, false},
	{NULL, 0, false},
};

static bool
check_l_value_is(int *value, void **extra, GucSource source)
{
	if (*value == 0 || *value >= DISKANN_MIN_L_VALUE_IS)
		return true;
	GUC_check_errhint("Use a value from %d to %d, or 0 to let each search decide.",
					  DISKANN_MIN_L_VALUE_IS, DISKANN_MAX_L_VALUE_IS);
	return false;
}

/* A plan that was made to be exact has no search in it, and would stay slow. */
static void
assign_target_recall(double value, void *extra)
{
	if (diskann_target_recall >= 1 && value < 1)
		ResetPlanCache();
}

void
diskann_define_settings(void)
{
	DefineCustomRealVariable("diskann.target_recall",
							 "Sets the share of the nearest rows that searches find, on average.",
							 "1 makes every result exact.", &diskann_target_recall,
							 CORE_DEFAULT_TARGET_RECALL, DISKANN_MIN_TARGET_RECALL, 1, PGC_USERSET,
							 SETTING_FLAGS, NULL, assign_target_recall, NULL);
	DefineCustomIntVariable("diskann.l_value_is", "Sets the number of candidates a search keeps.",
							"0 lets each search go as far as diskann.target_recall asks.",
							&diskann_l_value_is, 0, 0, DISKANN_MAX_L_VALUE_IS, PGC_USERSET,
							SETTING_FLAGS, check_l_value_is, NULL, NULL);
	DefineCustomIntVariable("diskann.beam_width", "Sets how many reads a search may overlap.", NULL,
							&diskann_beam_width, DEFAULT_BEAM_WIDTH, 1, CORE_MAX_BEAM_WIDTH,
							PGC_USERSET, SETTING_FLAGS, NULL, NULL, NULL);
	DefineCustomEnumVariable("diskann.iterative_search",
							 "Sets whether a scan searches on when it needs more rows.",
							 "Results are sorted under both relaxed_order and strict_order.",
							 &diskann_iterative_search, DISKANN_ITERATIVE_RELAXED,
							 iterative_searches, PGC_USERSET, SETTING_FLAGS, NULL, NULL, NULL);
	DefineCustomEnumVariable("diskann.io_method",
							 "Selects how reads of index pages are overlapped.", NULL,
							 &diskann_io_method, DISKANN_IO_AUTO, io_methods, PGC_USERSET,
							 SETTING_FLAGS, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"diskann.defer_linking",
		"Lets new rows be linked into the graph together, or in the background.",
		"They can be found at once either way.", &diskann_defer_linking, true, PGC_USERSET,
		COMPAT_GUC_ALLOW_IN_PARALLEL, NULL, NULL, NULL);
	DefineCustomBoolVariable("diskann.stream_cursors", "Lets a cursor with no LIMIT be a search.",
							 "Such a cursor raises an error at its end if it has left a row out.",
							 &diskann_stream_cursors, false, PGC_USERSET, SETTING_FLAGS, NULL, NULL,
							 NULL);
	DefineCustomBoolVariable(
		"diskann.explain_unused_index",
		"Says why a query that orders by a distance is not planned as a search.", NULL,
		&diskann_explain_unused_index, false, PGC_USERSET, SETTING_FLAGS, NULL, NULL, NULL);
	MarkGUCPrefixReserved("diskann");
}
