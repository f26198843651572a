/*
 * Inserts. The rows of one statement share an inserter.
 */
#include "postgres.h"

#include "index_am/callbacks.h"
#include "index_am/column.h"
#include "index_am/keys.h"
#include "pages/guard.h"
#include "pages/pages.h"
#include "server/row.h"
#include "server/settings.h"

typedef struct Inserter
{
	DiskannPages pages;
	DiskannColumn column;
	CoreInserter *core;
} Inserter;

static void
free_core_inserter(void *inserter)
{
	core_inserter_free(((Inserter *) inserter)->core);
}

static Inserter *
create_inserter(Relation index, MemoryContext context)
{
	Inserter *inserter = MemoryContextAllocZero(context, sizeof(Inserter));

	inserter->column = diskann_index_column(index);
	diskann_init_pages(&inserter->pages, index, NULL);
	diskann_free_with_context(context, free_core_inserter, inserter);
	diskann_check_core(index, core_inserter_create(&inserter->pages.core, &inserter->core));
	return inserter;
}

bool
diskann_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation table,
			   IndexUniqueCheck check_unique, bool index_unchanged, IndexInfo *index_info)
{
	int position = diskann_key_count(index);
	CoreKey key = diskann_key_of_row(index, values, isnull);
	Inserter *inserter;
	struct varlena *vector = NULL;
	const void *elements = NULL;

	if (index_info->ii_AmCache == NULL)
		index_info->ii_AmCache = create_inserter(index, index_info->ii_Context);
	inserter = index_info->ii_AmCache;

	/* Nothing promises that the index stayed open since the previous row. */
	inserter->pages.index = index;

	if (!isnull[position])
	{
		vector = PG_DETOAST_DATUM_PACKED(values[position]);
		elements = diskann_row_elements(index, &inserter->column, vector);
	}
	diskann_check_core(index, core_insert(inserter->core, diskann_row_from_tid(tid), key, elements,
										  diskann_beam_width));
	if (vector != NULL && PointerGetDatum(vector) != values[position])
		pfree(vector);
	return false;
}
