#include "history.h"

#include "excerpt.h"
#include "message.h"
#include "script.h"

#define DOING "cannot compare"
/* A kernel with less of its job's time, in percent, fails nothing. */
#define LEAST_FAILING "1"

extern const char history_diff_sql[];

/* A summary belongs where its window is, which is at its end. */
static const char by_time_sql[] =
    "CREATE TEMP TABLE sides AS SELECT id, end_ns > :middle AS side, "
    "iif(min(uid) OVER named = max(uid) OVER named, job, job || ' of user ' || uid) AS subject "
    "FROM summaries WINDOW named AS (PARTITION BY job)";
static const char by_job_sql[] =
    "CREATE TEMP TABLE sides AS SELECT id, side, :after AS subject FROM summaries, "
    "(SELECT 0 AS side, :before AS name UNION ALL SELECT 1, :after) WHERE job = name OR job GLOB "
    "name";
static const char comparable_sql[] =
    "SELECT coalesce(max(sides), 0) FROM (SELECT sum(DISTINCT 1 << side) AS sides FROM sides "
    "JOIN summaries USING (id) WHERE traced_ns > 0 GROUP BY subject)";

static int open_sides(const struct arguments *arguments, struct reader **reader,
                      struct failure *failure) {
    bool by_job = arguments->count;
    struct period period = history_period(arguments);
    int64_t middle_ns = period.since_ns;
    int64_t length_ns = (period.until_ns ? period.until_ns : clock_ns(CLOCK_REALTIME)) - middle_ns;
    if (!by_job)
        period.since_ns -= length_ns;
    int r = history_open(arguments, period, reader, failure);
    if (r < 0)
        return r;
    sqlite3 *db = reader_database(*reader);
    int64_t sides = 0;
    reader_trust(*reader, true);
    r = script_run(db, by_job ? by_job_sql : by_time_sql,
                   PARAMETERS({":middle", cell_integer(middle_ns)},
                              {":before", cell_text(by_job ? arguments->words[0] : NULL)},
                              {":after", cell_text(by_job ? arguments->words[1] : NULL)}),
                   NULL, DOING, failure);
    if (r == 0)
        r = script_run(db, comparable_sql, NULL, &sides, DOING, failure);
    if (r < 0 || sides == 3)
        return r;
    if (by_job)
        return fail(failure, -ENODATA,
                    "the history has no window of job %s; gpuctl report jobs lists them",
                    arguments->words[sides & 1]);
    return fail(failure, -ENODATA,
                "no job has windows both in that time and in as long a time before it; to compare "
                "two jobs, use gpuctl diff --history JOB JOB");
}

int history_diff(const struct arguments *arguments) {
    int status = history_check(arguments);
    if (status)
        return status;
    if (arguments->count ? arguments->count != 2 || arguments->job : !arguments->filter.since_ns)
        return say_usage("diff", "in the history, give two jobs, or else --since");
    struct failure failure;
    AUTO_HISTORY struct reader *reader = NULL;
    if (open_sides(arguments, &reader, &failure) < 0)
        return say_failure(&failure);

    struct excerpt excerpt;
    excerpt_open(&excerpt, stdout, (struct listing_style){arguments->format, true},
                 excerpt_limit(arguments->limit, arguments->format));
    int r = reader_query(reader, history_diff_sql, &excerpt.sink, &failure);
    excerpt_close(&excerpt, r == 0, "--limit all");
    fflush(stdout);
    int64_t slower = 0;
    AUTO_SQL char *sql =
        must(sqlite3_mprintf("SELECT count(*) FROM (%s) WHERE verdict GLOB 'slower*' AND "
                             "\"change_%%\" > :limit AND \"share_%%\" >= " LEAST_FAILING,
                             history_diff_sql));
    if (r == 0 && arguments->fail_above >= 0)
        r = script_run(reader_database(reader), sql,
                       PARAMETERS({":limit", cell_real(arguments->fail_above)}), &slower, DOING,
                       &failure);
    if (r < 0)
        return say_failure(&failure);
    if (slower)
        say("slower by more than %g%%: %d kernel%s", arguments->fail_above, (int)slower,
            slower == 1 ? "" : "s");
    return slower ? EXIT_FAILURE : EXIT_SUCCESS;
}
