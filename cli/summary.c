#include "summary.h"

#include "message.h"
#include "output_file.h"
#include "units.h"

#include <inttypes.h>

extern const char overview_sql[], gpu_busy_sql[], gpu_busy_scan_sql[], top_kernels_sql[],
    top_ranges_sql[], losses_sql[], diagnostics_sql[];

static const struct section {
    const char *title;
    const char *sql;
    bool always;          /* even with --quiet */
    const char *scan_sql; /* for when the busy time was not kept */
} sections[] = {
    {"GPU busy time", gpu_busy_sql, .scan_sql = gpu_busy_scan_sql},
    {"Top kernels", top_kernels_sql},
    {"Time by range", top_ranges_sql},
    {"Losses", losses_sql, true},
    {"Warnings", diagnostics_sql, true},
};

/* The columns of overview.sql. */
enum {
    OVERVIEW_STATE,
    OVERVIEW_DURATION,
    OVERVIEW_PROCESSES,
    OVERVIEW_KERNELS,
    OVERVIEW_COPIES,
    OVERVIEW_RANGES,
    OVERVIEW_LOSSES,
    OVERVIEW_GRAPHS,
    OVERVIEW_BUSY_UNKNOWN
};

#define COUNTED(row, column, one, many) \
    (row)->cells[column].integer, (row)->cells[column].integer == 1 ? (one) : (many)

static void print_overview(const struct row *row, uint64_t id) {
    char graphs[48] = "";
    if (row->cells[OVERVIEW_GRAPHS].integer)
        snprintf(graphs, sizeof(graphs), "%" PRId64 " %s, ",
                 COUNTED(row, OVERVIEW_GRAPHS, "whole graph", "whole graphs"));
    char duration[UNITS_TEXT_BYTES];
    say("session %" PRIu64 " is %s: %s, %" PRId64 " %s, %" PRId64 " %s, %s%" PRId64 " %s, %" PRId64
        " %s, %s",
        id, row->texts[OVERVIEW_STATE],
        units_format_duration(row->cells[OVERVIEW_DURATION].integer, duration),
        COUNTED(row, OVERVIEW_PROCESSES, "process", "processes"),
        COUNTED(row, OVERVIEW_KERNELS, "kernel", "kernels"), graphs,
        COUNTED(row, OVERVIEW_COPIES, "copy", "copies"),
        COUNTED(row, OVERVIEW_RANGES, "range", "ranges"),
        row->cells[OVERVIEW_LOSSES].integer ? "with losses" : "nothing lost");
}

static int print_summary(struct trace *trace, uint64_t id, bool quiet, struct failure *failure) {
    struct row overview = {0};
    int r = quiet ? 0 : trace_query_row(trace, overview_sql, &overview, failure);
    if (!quiet && r == 0)
        print_overview(&overview, id);
    for (size_t i = 0; i < ARRAY_SIZE(sections) && r == 0; i++) {
        if (quiet && !sections[i].always)
            continue;
        struct listing *listing =
            listing_new(stderr, (struct listing_style){FORMAT_TABLE, true, sections[i].title});
        say_progress("summarising");
        bool scan = sections[i].scan_sql && overview.cells[OVERVIEW_BUSY_UNKNOWN].integer;
        r = trace_query(trace, scan ? sections[i].scan_sql : sections[i].sql, listing_sink(listing),
                        failure);
        say_progress(NULL);
        listing_finish(listing, r == 0);
    }
    return r;
}

int summary_deliver(struct home *home, const Gpud__SessionInfo *session,
                    const struct arguments *arguments) {
    struct failure failure;
    if (*session->note)
        say("session %" PRIu64 " is incomplete: %s", session->id, session->note);
    if (session_info_is_recording(session) && !*session->note) {
        say("session %" PRIu64
            " is not sealed: it belongs to a private daemon and ends with its gpuctl run, or is "
            "sealed when a daemon next starts on its directory",
            session->id);
        return EXIT_FAILURE;
    }
    AUTO_TRACE struct trace *trace = NULL;
    if (trace_open_session(home, session->id, &trace, &failure) < 0)
        return say_failure(&failure);

    /* First, so that the file is there even if the summary is interrupted. */
    char path[PATH_MAX];
    struct failure not_saved;
    say_progress("saving");
    int saved =
        arguments->output ? output_file_save(arguments->output, trace, path, &not_saved) : 0;
    say_progress(NULL);

    int status = *session->note ? EXIT_FAILURE : EXIT_SUCCESS;
    if (print_summary(trace, session->id, arguments->quiet, &failure) < 0)
        status = say_failure(&failure);
    if (arguments->output && !arguments->quiet)
        fputc('\n', stderr);
    if (saved < 0) {
        say("%s; the session is kept, and gpuctl stop --session %" PRIu64 " -o FILE saves it",
            not_saved.text, session->id);
        return EXIT_FAILURE;
    }
    if (arguments->output && !arguments->quiet)
        say("saved as %s", path);
    return status;
}
