/* The analysis tables: what SQL alone could not work out, or not fast enough. Reports are queries
 * of these. docs/sql.md describes them. */
#pragma once

#include "analysis.h"
#include "study/inserter.h"

/* Gives the sink each row, and leaves it to the sink to remember a failure. */
typedef void table_filler(const struct analysis *analysis, struct row_sink *sink);

struct analysis_table {
    const char *name;
    const char *columns;
    table_filler *fill;
    enum analysis_depth depth;
    bool internal;
    const char *sql; /* in place of `fill` */
};

/* The last has no name. */
extern const struct analysis_table analysis_tables[];

const struct analysis_table *tables_find(const char *name);

#define OUTSIDE_RANGES "(outside all ranges)"
#define UNKNOWN_RANGE "(unknown range)"

/* statistics.c */
table_filler fill_kernel_stats, fill_range_stats, fill_range_kernels, fill_call_stats,
    fill_copy_stats, fill_delay_stats;
/* use_tables.c */
table_filler fill_gpu_use, fill_stream_use, fill_communication;
/* cause_tables.c */
table_filler fill_gpu_time, fill_gaps, fill_step_method, fill_step_kinds, fill_steps,
    fill_step_outliers;
/* counter_tables.c */
table_filler fill_range_counters, fill_kernel_counters;
/* step_costs.c */
table_filler fill_step_costs;
