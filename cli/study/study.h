/* One trace, opened for reports and exports: the filters are applied, and SQL on it can also use
 * the analysis tables (analysis/tables.h), each of which is made when a query first names it. */
#pragma once

#include "analysis/analysis.h"
#include "local_store.h"

struct study;

int study_open(const struct arguments *arguments, struct source source, struct study **study,
               struct failure *failure);
void study_close(struct study **study);

#define AUTO_STUDY __attribute__((cleanup(study_close)))

const struct local_store *study_store(const struct study *study);
/* It has the analysis tables that queries have named so far. */
sqlite3 *study_database(const struct study *study);
const struct scope *study_scope(const struct study *study);

/* Whether it is merged, or has more than one rank. */
bool study_has_ranks(struct study *study);
bool study_has_stacks(struct study *study);
/* And is so small that comparing them adds at most about two seconds to what was asked for. */
bool study_judges_ranks(struct study *study);

/* For a user's SQL. All the others take ours, which is in the dialect of dialect.h. */
int study_ask(struct study *study, const char *sql, struct row_sink *sink, struct failure *failure);
int study_query(struct study *study, const char *sql, struct row_sink *sink,
                struct failure *failure);
int study_query_row(struct study *study, const char *sql, struct row *row, struct failure *failure);
/* Calls `take` for each row. Its texts are terminated, and a negative errno ends the query. */
int study_each(struct study *study, const char *sql,
               int (*take)(void *context, const struct cell *row), void *context,
               struct failure *failure);
/* Makes a temporary table in one study from a query of another. */
int study_borrow(struct study *study, const char *table, const char *columns, struct study *other,
                 const char *sql, struct failure *failure);

/* Analyses the trace, if that is not done yet. The result stays the study's. */
int study_analyse(struct study *study, enum analysis_depth depth, const struct analysis **analysis,
                  struct failure *failure);
/* Frees the analysis, and keeps the tables that were made from it. */
void study_drop_analysis(struct study *study);
/* Says on standard error what is missing from the trace, if anything is. */
int study_warn(struct study *study, struct failure *failure);
