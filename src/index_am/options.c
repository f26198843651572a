/*
 * The options of CREATE INDEX ... WITH. They are read at build time only.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "nodes/parsenodes.h"
#include "utils/rel.h"

#include "index_am/column.h"
#include "index_am/keys.h"
#include "index_am/options.h"

#define DEFAULT_MAX_NEIGHBORS 32

typedef struct IndexOptions
{
	int32 vl_len_;
	int max_neighbors; /* 0 if not given: only an explicit value earns a NOTICE */
	int l_value_ib;
	bool product_quantized;
	int pq_param_num_chunks;
	int pq_param_training_samples;
	double alpha;
	bool update_combining;
} IndexOptions;

static const IndexOptions defaults = {.l_value_ib = 100, .alpha = 1.2};

static relopt_kind option_kind;

/* The ranges are those of Azure's pg_diskann. */
void
diskann_define_options(void)
{
	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, "max_neighbors", "Most edges of a node", defaults.max_neighbors,
					  20, 1538, AccessExclusiveLock);
	add_int_reloption(option_kind, "l_value_ib", "Candidates kept while finding a row's neighbors",
					  defaults.l_value_ib, 10, 500, AccessExclusiveLock);
	add_bool_reloption(option_kind, "product_quantized", "Trains a codebook on the table's rows",
					   defaults.product_quantized, AccessExclusiveLock);
	add_int_reloption(option_kind, "pq_param_num_chunks",
					  "Most chunks in an edge's code, or 0 for automatic",
					  defaults.pq_param_num_chunks, 0, 8000, AccessExclusiveLock);
	add_int_reloption(option_kind, "pq_param_training_samples",
					  "Samples that train the codebook, or 0 for automatic",
					  defaults.pq_param_training_samples, 0, 1000000, AccessExclusiveLock);
	add_real_reloption(option_kind, "alpha", "How readily pruning keeps long edges", defaults.alpha,
					   1.0, 2.0, AccessExclusiveLock);
	add_bool_reloption(option_kind, "update_combining",
					   "Writes the records that an insert changes together",
					   defaults.update_combining, AccessExclusiveLock);
}

/* Options of pgvector's and pgvectorscale's indexes, and what to write here. */
static const struct
{
	const char *name;
	const char *hint;
} foreign_options[] = {
	{"m", gettext_noop("Use max_neighbors, at about twice the value of m, or leave it out.")},
	{"ef_construction", gettext_noop("Use l_value_ib, or leave it out.")},
	{"lists", gettext_noop("Leave it out: a diskann index is a graph, whose density max_neighbors "
						   "sets, and has no lists.")},
	{"num_neighbors", gettext_noop("Use max_neighbors, or leave it out.")},
	{"search_list_size", gettext_noop("Use l_value_ib, or leave it out.")},
	{"max_alpha", gettext_noop("Use alpha, or leave it out.")},
};

/* With the server's own error, and a hint. */
static void
refuse_foreign_options(Datum reloptions)
{
	ListCell *cell;

	foreach(cell, untransformRelOptions(reloptions))
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		for (int i = 0; i < lengthof(foreign_options); i++)
		{
			if (strcmp(name, foreign_options[i].name) == 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("unrecognized parameter \"%s\"", name),
						errhint("%s", _(foreign_options[i].hint)));
		}
	}
}

#define OPTION(name, type) {#name, type, offsetof(IndexOptions, name)}

bytea *
diskann_parse_options(Datum reloptions, bool validate)
{
	static const relopt_parse_elt fields[] = {
		OPTION(max_neighbors, RELOPT_TYPE_INT),
		OPTION(l_value_ib, RELOPT_TYPE_INT),
		OPTION(product_quantized, RELOPT_TYPE_BOOL),
		OPTION(pq_param_num_chunks, RELOPT_TYPE_INT),
		OPTION(pq_param_training_samples, RELOPT_TYPE_INT),
		OPTION(alpha, RELOPT_TYPE_REAL),
		OPTION(update_combining, RELOPT_TYPE_BOOL),
	};

	if (validate)
		refuse_foreign_options(reloptions);
	return build_reloptions(reloptions, validate, option_kind, sizeof(IndexOptions), fields,
							lengthof(fields));
}

/* A copy, because any catalog access may rebuild the relation's. */
static IndexOptions
given_options(Relation index)
{
	return index->rd_options ? *(IndexOptions *) index->rd_options : defaults;
}

CoreOptions
diskann_index_options(Relation index)
{
	DiskannColumn column = diskann_index_column(index);
	IndexOptions given = given_options(index);

	return (CoreOptions){
		.metric = column.metric,
		.element = column.element,
		.dimensions = column.dimensions,
		.max_neighbors = given.max_neighbors ? given.max_neighbors : DEFAULT_MAX_NEIGHBORS,
		.build_pool = given.l_value_ib,
		.alpha = given.alpha,
		.train_codebook = given.product_quantized,
		.max_chunks = given.pq_param_num_chunks,
		.training_samples = given.pq_param_training_samples,
		.update_combining = given.update_combining,
		.has_keys = diskann_key_count(index) > 0,
	};
}

static void
report_if_reduced(Relation index, const char *option, int given, int in_force)
{
	if (in_force < given)
		ereport(NOTICE,
				errmsg("index \"%s\" uses %s = %d instead of %d", RelationGetRelationName(index),
					   option, in_force, given),
				errdetail("The option is an upper bound: a vector, its edges and their codes "
						  "must fit one page."));
}

void
diskann_report_reduced_options(Relation index)
{
	IndexOptions given = given_options(index);
	CoreOptions options = diskann_index_options(index);
	CoreShape shape = core_shape(&options);

	report_if_reduced(index, "max_neighbors", given.max_neighbors, shape.max_neighbors);
	report_if_reduced(index, "pq_param_num_chunks", given.pq_param_num_chunks, shape.chunks);
	if (given.update_combining && !shape.update_combining)
		ereport(NOTICE,
				errmsg("index \"%s\" updates in place despite update_combining",
					   RelationGetRelationName(index)),
				errdetail("A page holds too few of its records to gain from combining."));
}
