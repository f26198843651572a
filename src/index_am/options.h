/*
 * The options of CREATE INDEX ... WITH.
 */
#ifndef PGDISK_OPTIONS_H
#define PGDISK_OPTIONS_H

#include "utils/relcache.h"

#include "api/core.h"

extern void diskann_define_options(void);
extern bytea *diskann_parse_options(Datum reloptions, bool validate);

/*
 * The options that a build would use now. After ALTER INDEX they may differ from those in force,
 * which the core reads from the metapage.
 */
extern CoreOptions diskann_index_options(Relation index);
extern void diskann_report_reduced_options(Relation index);

#endif
