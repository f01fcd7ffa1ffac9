#include "study.h"

#include "analysis/tables.h"
#include "dialect.h"
#include "inserter.h"
#include "message.h"

#include <string.h>

#define DOING "cannot analyse the trace"
#define NO_SUCH_TABLE "no such table: "
#define STEPS_PER_TICK 100000
#define MOST_KERNELS_UNASKED 300000

struct study {
    struct local_store store;
    struct reader *reader;
    struct scope scope;
    const char *step;
    struct analysis analysis;
};

static int on_tick(void *unused) {
    say_still_working();
    return 0;
}

int study_open(const struct arguments *arguments, struct source source, struct study **study,
               struct failure *failure) {
    AUTO_STUDY struct study *made = must(malloc(sizeof(*made)));
    *made = (struct study){NO_LOCAL_STORE, .step = arguments->step};
    int r = local_store_open(&made->store, arguments, source, failure);
    if (r == 0)
        r = local_store_read(&made->store, &made->reader, failure);
    if (r < 0)
        return r;
    sqlite3 *db = reader_database(made->reader);
    sqlite3_progress_handler(db, STEPS_PER_TICK, on_tick, NULL);
    reader_trust(made->reader, true);
    r = scope_apply(&made->scope, &arguments->filter, made->reader, failure);
    if (r == 0 && made->step)
        r = scope_check_range(db, "--step", made->step, failure);
    reader_trust(made->reader, false);
    if (r < 0)
        return r;
    *study = made;
    made = NULL;
    return 0;
}

void study_close(struct study **study) {
    if (!*study)
        return;
    say_progress(NULL);
    analysis_clear(&(*study)->analysis);
    reader_free((*study)->reader);
    scope_clear(&(*study)->scope);
    local_store_close(&(*study)->store);
    free(*study);
    *study = NULL;
}

const struct local_store *study_store(const struct study *study) {
    return &study->store;
}

sqlite3 *study_database(const struct study *study) {
    return reader_database(study->reader);
}

const struct scope *study_scope(const struct study *study) {
    return &study->scope;
}

static bool has_chosen_work(const struct timeline *timeline) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): timeline_load has set it.
    FOR_WORK (work, timeline)
        if (work->chosen)
            return true;
    return false;
}

int study_analyse(struct study *study, enum analysis_depth depth, const struct analysis **analysis,
                  struct failure *failure) {
    struct analysis *own = &study->analysis;
    if (!own->timeline) {
        int r = timeline_load(&study->store, &study->scope, &own->timeline, failure);
        if (r < 0)
            return r;
        if (filter_is_set(&study->scope.filter) && !has_chosen_work(own->timeline))
            say("%s has no GPU work within these filters", study->store.name);
    }
    if (depth == DEPTH_CAUSES && !own->idle) {
        say_progress("finding steps and gaps");
        analysis_find_causes(own, study->step);
    }
    *analysis = own;
    return 0;
}

void study_drop_analysis(struct study *study) {
    analysis_clear(&study->analysis);
    study->analysis = (struct analysis){0};
}

static int make_missing_tables(struct study *study, const char *sql, struct failure *failure);

/* The reader is trusted from `begin_table` to `end_table`. */
static int begin_table(struct study *study, const char *name, const char *columns,
                       struct inserter *inserter, struct failure *failure) {
    sqlite3 *db = reader_database(study->reader);
    reader_trust(study->reader, true);
    inserter_open(inserter, db, name);
    return database_exec_formatted(db, DOING, failure, "CREATE TEMP TABLE %s (%s)", name, columns);
}

static int end_table(struct study *study, struct inserter *inserter, int result,
                     struct failure *failure) {
    reader_trust(study->reader, false);
    return inserter_close(inserter, result, failure);
}

static int make_table(struct study *study, const struct analysis_table *table,
                      struct failure *failure) {
    const struct analysis *analysis = NULL;
    AUTO_SQL char *sql = table->sql ? dialect_apply(table->sql, study->scope.host_count) : NULL;
    int r = sql ? make_missing_tables(study, sql, failure)
                : study_analyse(study, table->depth, &analysis, failure);
    if (r < 0)
        return r;
    struct inserter inserter;
    say_progress("adding up");
    r = begin_table(study, table->name, table->columns, &inserter, failure);
    if (r == 0 && sql)
        r = database_exec_formatted(inserter.db, DOING, failure, "INSERT INTO %s %s", table->name,
                                    sql);
    else if (r == 0)
        table->fill(analysis, &inserter.sink);
    return end_table(study, &inserter, r, failure);
}

/* Any other error is left for the query itself to meet. */
static int make_missing_tables(struct study *study, const char *sql, struct failure *failure) {
    sqlite3 *db = reader_database(study->reader);
    for (;;) {
        AUTO_FINALIZE sqlite3_stmt *statement = NULL;
        if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK ||
            strncmp(sqlite3_errmsg(db), NO_SUCH_TABLE, strlen(NO_SUCH_TABLE)) != 0)
            return 0;
        const struct analysis_table *table =
            tables_find(sqlite3_errmsg(db) + strlen(NO_SUCH_TABLE));
        int r = table ? make_table(study, table, failure) : 0;
        if (r < 0 || !table)
            return r;
    }
}

int study_ask(struct study *study, const char *sql, struct row_sink *sink,
              struct failure *failure) {
    int r = make_missing_tables(study, sql, failure);
    say_progress(NULL);
    return r < 0 ? r : reader_query(study->reader, sql, sink, failure);
}

int study_query(struct study *study, const char *sql, struct row_sink *sink,
                struct failure *failure) {
    AUTO_SQL char *own = dialect_apply(sql, study->scope.host_count);
    return study_ask(study, own, sink, failure);
}

bool study_has_ranks(struct study *study) {
    int64_t ranks = 0;
    database_integer(reader_database(study->reader), "SELECT count(DISTINCT rank) FROM processes",
                     &ranks);
    return study->scope.host_count || ranks > 1;
}

/* The most calls of which a process took one's stack; 0 if none took any. */
static int64_t stack_interval(struct study *study) {
    int64_t interval = 0;
    database_integer(reader_database(study->reader), "SELECT max(one_in) FROM raw_stacking",
                     &interval);
    return interval;
}

bool study_has_stacks(struct study *study) {
    return stack_interval(study) > 0;
}

bool study_judges_ranks(struct study *study) {
    int64_t kernels = 0;
    database_integer(reader_database(study->reader), "SELECT max(rowid) FROM raw_kernels",
                     &kernels);
    return kernels <= MOST_KERNELS_UNASKED && study_has_ranks(study);
}

int study_query_row(struct study *study, const char *sql, struct row *row,
                    struct failure *failure) {
    return study_query(study, sql, row_catcher(row), failure);
}

struct taker {
    struct row_sink sink;
    int (*take)(void *context, const struct cell *row);
    void *context;
};

static int pass_row(struct row_sink *sink, const struct cell *cells, size_t count) {
    const struct taker *taker = (struct taker *)sink;
    return taker->take(taker->context, cells);
}

int study_each(struct study *study, const char *sql,
               int (*take)(void *context, const struct cell *row), void *context,
               struct failure *failure) {
    struct taker taker = {{row_sink_ignore_columns, pass_row}, take, context};
    return study_query(study, sql, &taker.sink, failure);
}

int study_borrow(struct study *study, const char *table, const char *columns, struct study *other,
                 const char *sql, struct failure *failure) {
    struct inserter inserter;
    int r = begin_table(study, table, columns, &inserter, failure);
    if (r == 0)
        r = study_query(other, sql, &inserter.sink, failure);
    return end_table(study, &inserter, r, failure);
}

int study_warn(struct study *study, struct failure *failure) {
    struct row row;
    int r = study_query_row(
        study,
        "SELECT max(state = 'interrupted'), max(state = 'recording'), "
        "(SELECT group_concat(DISTINCT ' ' || reason) FROM losses WHERE kind != 'device_sample'), "
        "EXISTS (SELECT 1 FROM losses WHERE kind = 'device_sample'), "
        "(SELECT message FROM main.diagnostics WHERE message GLOB 'this is a snapshot:*'), "
        "EXISTS (SELECT 1 FROM raw_unfinished)"
        "/*merged , group_concat(iif(state = 'interrupted', host, NULL), ', ')*/ FROM session",
        &row, failure);
    const char *name = study->store.name;
    if (r == 0 && study->scope.host_count)
        trace_say_missing_nodes(name);
    if (r == 0 && row.cells[0].integer)
        say("%s was interrupted%s%s, and its end is missing", name, *row.texts[6] ? " on " : "",
            row.texts[6]);
    if (r == 0 && row.cells[1].integer)
        say("%s is still recording; this is what it has stored so far", name);
    if (r == 0 && *row.texts[4])
        say("%s", row.texts[4]);
    if (r == 0 && row.cells[5].integer)
        say("%s has launches that were stuck; gpuctl report hang names those that never finished",
            name);
    if (r == 0 && stack_interval(study) > 1)
        say("%s has the stacks of one call in %lld, so lines and flame graphs are estimates; trust "
            "a line only if it was sampled some dozens of times",
            name, (long long)stack_interval(study));
    if (r == 0 && *row.texts[2])
        say("%s has losses (%s), so its totals may be too low; gpuctl report losses lists them",
            name, row.texts[2] + 1);
    else if (r == 0 && row.cells[3].integer)
        say("%s has gaps in its device samples; gpuctl report losses lists them", name);
    return r;
}
