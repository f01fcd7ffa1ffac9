#include "commands.h"

#include "analysis/tables.h"
#include "excerpt.h"
#include "history/history.h"
#include "kernel_name.h"
#include "study/study.h"

#include <inttypes.h>
#include <math.h>

/* Smaller changes, in percent of a step, are not shown in a table, and fail nothing. */
#define LEAST_SHOWN 0.1
#define LEAST_FAILING 1.0
/* Inferred steps whose launches differ this many times over may have been cut at different places.
 */
#define UNLIKE_CUT_FACTOR 2

extern const char diff_pairs_sql[], diff_sql[];

/* The columns of diff.sql. */
enum {
    DIFF_KIND,
    DIFF_SUBJECT,
    DIFF_BEFORE,
    DIFF_AFTER,
    DIFF_CHANGE,
    DIFF_PERCENT,
    DIFF_PERCENT_OF_STEP,
    DIFF_NOISE,
    DIFF_VERDICT,
    DIFF_NAME,
    DIFF_COLUMNS
};

#define PAIR_COLUMNS "before, after, alike, steps_before, steps_after, pieces_before, pieces_after"

enum {
    PAIR_BEFORE,
    PAIR_AFTER,
    PAIR_ALIKE,
    PAIR_STEPS_BEFORE,
    PAIR_STEPS_AFTER,
    PAIR_PIECES_BEFORE,
    PAIR_PIECES_AFTER
};

struct judge {
    struct row_sink sink;
    const struct arguments *arguments;
    struct excerpt excerpt;
    uint64_t hidden;
    uint64_t failures;
    bool waits_longer;
    char first_failure[2 * BRIEF_NAME_BYTES];
};

static int on_columns(struct row_sink *sink, const char *const *names, size_t count) {
    struct row_sink *excerpt = &((struct judge *)sink)->excerpt.sink;
    return excerpt->columns(excerpt, names, count);
}

static bool is(const struct cell *cell, const char *text) {
    return strcmp(cell->bytes, text) == 0;
}

static bool fails(const struct cell *row, bool whole, double limit) {
    const struct cell *subject = &row[DIFF_SUBJECT];
    /* Time on the host moves to wherever a thread waits for the GPU. */
    return limit >= 0 && (is(&row[DIFF_VERDICT], "slower") || is(&row[DIFF_VERDICT], "slower?")) &&
           !is(subject, "range host") && !is(subject, "waited") &&
           100 * (double)row[DIFF_CHANGE].integer > limit * (double)row[DIFF_BEFORE].integer &&
           (whole || row[DIFF_PERCENT_OF_STEP].real >= LEAST_FAILING);
}

static int on_row(struct row_sink *sink, const struct cell *cells, size_t count) {
    struct judge *judge = (struct judge *)sink;
    const struct cell *subject = &cells[DIFF_SUBJECT];
    bool whole = is(subject, "step") || is(subject, "elapsed") || is(subject, "gpu");
    bool table = judge->arguments->format == FORMAT_TABLE;
    char brief[BRIEF_NAME_BYTES] = "";
    struct cell row[DIFF_COLUMNS];
    memcpy(row, cells, sizeof(row));
    if (row[DIFF_NAME].type == CELL_TEXT && is(subject, "work"))
        kernel_name_brief(row[DIFF_NAME].bytes, brief);
    if (table && *brief)
        row[DIFF_NAME] = cell_text(brief);

    if (fails(row, whole, judge->arguments->fail_above) && !judge->failures++)
        snprintf(judge->first_failure, sizeof(judge->first_failure), "%s %.*s by %.1f%%",
                 subject->bytes, BRIEF_NAME_BYTES,
                 *brief                             ? brief
                 : row[DIFF_NAME].type == CELL_TEXT ? row[DIFF_NAME].bytes
                                                    : "time",
                 row[DIFF_PERCENT].real);
    judge->waits_longer |= is(subject, "waited") && !is(&row[DIFF_VERDICT], "same") &&
                           row[DIFF_PERCENT_OF_STEP].real >= LEAST_FAILING;
    if (table && !whole && judge->arguments->limit != NO_LIMIT &&
        (is(&row[DIFF_VERDICT], "same") || fabs(row[DIFF_PERCENT_OF_STEP].real) < LEAST_SHOWN)) {
        judge->hidden++;
        return 0;
    }
    return judge->excerpt.sink.row(&judge->excerpt.sink, row, DIFF_COLUMNS);
}

static int say_pair(void *unused, const struct cell *pair) {
    if (pair[PAIR_BEFORE].integer < 0)
        say("no steps repeat in both traces, so these are totals, and their noise is not known; "
            "--step names the range that is a step");
    else if (pair[PAIR_BEFORE].integer > 0)
        say("kind %" PRId64 ": %" PRId64 " steps before and %" PRId64
            " after, which launch %s work",
            pair[PAIR_BEFORE].integer, pair[PAIR_STEPS_BEFORE].integer,
            pair[PAIR_STEPS_AFTER].integer, pair[PAIR_ALIKE].integer ? "the same" : "different");
    return 0;
}

/* A new wait in every layer makes each layer a step, and the job would seem faster. */
static int check_cuts(struct study *study, const struct arguments *arguments,
                      struct failure *failure) {
    struct row row;
    int r = study_query_row(study,
                            "SELECT total(pieces_before), total(pieces_after) FROM pairs "
                            "WHERE before = 0 AND NOT EXISTS (SELECT 1 FROM pairs WHERE alike) "
                            "AND abs(steps_after - steps_before) > 0.1 * steps_before",
                            &row, failure);
    if (r != 0)
        return r;
    double before = row.cells[0].real;
    double after = row.cells[1].real;
    if (arguments->step || !before || MAX(before, after) < UNLIKE_CUT_FACTOR * MIN(before, after))
        return 0;
    r = fail(failure, -EINVAL,
             "a step has %.0f pieces of GPU work before and %.0f after, so the two may have been "
             "cut at different places; --step names the range that is a step",
             before, after);
    if (arguments->fail_above >= 0)
        return r;
    say("%s", failure->text);
    return 0;
}

static int open_side(const struct arguments *arguments, int side, struct study **study,
                     struct failure *failure) {
    struct row row;
    int r = study_open(arguments, source_of_word(arguments->words[side]), study, failure);
    if (r == 0)
        r = study_warn(*study, failure);
    if (r == 0)
        r = study_query_row(*study,
                            "SELECT description, (SELECT count(*) FROM step_costs WHERE "
                            "subject = 'gpu') FROM step_method",
                            &row, failure);
    if (r != 0)
        return r;
    if (!row.cells[1].integer)
        return fail(failure, -ENODATA, "%s has no GPU work to compare", study_store(*study)->name);
    say("steps of %s: %s", study_store(*study)->name, row.texts[0]);
    study_drop_analysis(*study);
    return 0;
}

static int compare(struct judge *judge, struct failure *failure) {
    const struct arguments *arguments = judge->arguments;
    AUTO_STUDY struct study *before = NULL;
    AUTO_STUDY struct study *after = NULL;
    int r = open_side(arguments, 0, &before, failure);
    if (r == 0)
        r = open_side(arguments, 1, &after, failure);
    if (r == 0)
        r = study_borrow(after, "costs_before", tables_find("step_costs")->columns, before,
                         "SELECT * FROM step_costs", failure);
    if (r == 0)
        r = study_borrow(after, "pairs", PAIR_COLUMNS, after, diff_pairs_sql, failure);
    if (r == 0)
        r = study_each(after, "SELECT * FROM pairs ORDER BY 1", say_pair, NULL, failure);
    if (r == 0)
        r = check_cuts(after, arguments, failure);
    return r < 0 ? r : study_query(after, diff_sql, &judge->sink, failure);
}

int command_diff(const struct arguments *arguments) {
    if (history_is_asked(arguments) || (!arguments->count && arguments->filter.since_ns))
        return history_diff(arguments);
    if (arguments->count != 2)
        return say_usage("diff", "give two traces, each a session's number or a file; or --since, "
                                 "for the history of watch");
    struct failure failure;
    struct judge judge = {{on_columns, on_row}, arguments};
    excerpt_open(&judge.excerpt, stdout, (struct listing_style){arguments->format, true},
                 excerpt_limit(arguments->limit, arguments->format));
    int r = compare(&judge, &failure);
    excerpt_close(&judge.excerpt, r == 0, "--limit all");
    if (judge.hidden)
        printf("(%" PRIu64
               " more within noise, or changed by under %.1f%% of a step: --limit all)\n",
               judge.hidden, LEAST_SHOWN);
    fflush(stdout);
    if (r < 0)
        return say_failure(&failure);
    if (judge.waits_longer)
        say("the host waits longer for work, which is taken for a server's waiting and is no part "
            "of a step; if it waits for input, put a range named 'load' around that");
    if (judge.failures)
        say("slower by more than %g%%: %s%s", arguments->fail_above, judge.first_failure,
            judge.failures > 1 ? ", and more" : "");
    return judge.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
