#include "commands.h"

#include "excerpt.h"
#include "history/history.h"
#include "reports/reports.h"
#include "study/dialect.h"

#include <sys/stat.h>

#define MAX_REPORTS 32

struct request {
    const struct arguments *arguments;
    struct source source;
    size_t count; /* 0 for the default report */
    const struct report *reports[MAX_REPORTS];
};

/* Returns 0, or the exit status. */
static int read_request(struct request *request) {
    const struct arguments *arguments = request->arguments;
    bool has_source = arguments->source_count;
    for (int i = 0; i < arguments->count; i++) {
        const char *word = arguments->words[i];
        const struct report *report = reports_find(word);
        bool is_trace =
            source_of_word(word).session || strpbrk(word, "./") || access(word, F_OK) == 0;
        if (report && request->count < MAX_REPORTS)
            request->reports[request->count++] = report;
        else if (report || (is_trace && has_source))
            return say_usage("report", "give one trace, and at most %d reports", MAX_REPORTS);
        else if (!is_trace)
            return say_usage("report", "there is no report '%s'; --list names them", word);
        else
            request->source = source_of_word(word);
        has_source |= !report;
    }
    if (request->count > 1 && (arguments->show_sql || arguments->format != FORMAT_TABLE))
        return say_usage("report", "CSV, JSON and --show-sql are for one report at a time");
    return 0;
}

/* For sqlite3_free. */
static int describe_steps(struct study *study, const char *title, char **text,
                          struct failure *failure) {
    struct row row;
    int r = study_query_row(study, "SELECT description, count, warm_up FROM step_method", &row,
                            failure);
    if (r == 0 && row.cells[1].integer)
        *text =
            must(sqlite3_mprintf("%s: %s (%lld, of which %lld warm-up)", title, row.texts[0],
                                 (long long)row.cells[1].integer, (long long)row.cells[2].integer));
    else if (r == 0)
        *text =
            must(sqlite3_mprintf("%s: none found; --step names the range that is a step", title));
    return r;
}

static int print_data(struct study *study, const struct report *report,
                      const struct arguments *arguments, struct failure *failure) {
    AUTO_SQL char *sql = report_sql(report);
    AUTO_SQL char *steps = NULL;
    struct excerpt excerpt;
    int r = report->by_step ? describe_steps(study, "steps", &steps, failure) : 0;
    if (r < 0)
        return r;
    if (steps)
        say("%s", steps);
    excerpt_open(&excerpt, stdout, (struct listing_style){arguments->format},
                 excerpt_limit(arguments->limit, arguments->format));
    r = study_query(study, sql, &excerpt.sink, failure);
    excerpt_close(&excerpt, r == 0, "");
    return r;
}

/* A table that was not `asked_for` is left out if it is empty, and has no note. */
static int print_table(struct study *study, const struct report *report, uint64_t limit,
                       bool asked_for, struct failure *failure) {
    if (!report->sql)
        return advice_print(study, stdout, failure);
    AUTO_SQL char *steps = NULL;
    bool leads = report->by_step && (asked_for || report->companion);
    int r = leads ? describe_steps(study, report->title, &steps, failure) : 0;
    if (r < 0)
        return r;
    char more[80];
    const char *title = steps ? steps : report->title;
    struct excerpt excerpt;
    snprintf(more, sizeof(more), "gpuctl report %s --limit all", report->name);
    excerpt_open(&excerpt, stdout, (struct listing_style){FORMAT_TABLE, true, title}, limit);
    r = study_query(study, report->sql, &excerpt.sink, failure);
    excerpt_close(&excerpt, r == 0, more);
    if (r == 0 && !excerpt.rows && (asked_for || steps)) {
        fputc('\n', stdout);
        write_escaped(stdout, title, strlen(title));
        fputs(asked_for ? "\n  None.\n" : "\n", stdout);
    } else if (r == 0 && asked_for && report->note) {
        printf("  %s\n", report->note);
    }
    return r;
}

static int print_overview(struct study *study, uint64_t limit, struct failure *failure) {
    struct row row;
    const char *name = study_store(study)->name;
    int r = study_query_row(study, overview_line_sql, &row, failure);
    if (r < 0)
        return r;
    write_escaped(stdout, name, strlen(name));
    fputs(": ", stdout);
    write_escaped(stdout, row.texts[0], strlen(row.texts[0]));
    fputc('\n', stdout);
    for (const struct report *report = reports; report->name && r == 0; report++)
        if (report->overview_rows && (!report->of_ranks || study_judges_ranks(study)))
            r = print_table(study, report, limit ? limit : report->overview_rows, false, failure);
    if (r == 0 && study_has_ranks(study) && !study_judges_ranks(study))
        puts("\nRanks are not compared here, for the time that takes: see gpuctl report "
             "stragglers.");
    if (r == 0)
        puts("\nPercentiles are exact. gpuctl report --list names the other reports.");
    return r;
}

static int print_reports(struct study *study, const struct request *request,
                         struct failure *failure) {
    const struct arguments *arguments = request->arguments;
    if (arguments->format != FORMAT_TABLE)
        return print_data(study, request->count ? request->reports[0] : reports, arguments,
                          failure);
    if (!request->count)
        return print_overview(study, arguments->limit, failure);
    uint64_t limit = excerpt_limit(arguments->limit, FORMAT_TABLE);
    int r = 0;
    for (size_t i = 0; i < request->count && r == 0; i++) {
        const struct report *report = request->reports[i];
        r = print_table(study, report, limit, true, failure);
        if (r == 0 && report->companion && request->count == 1)
            r = print_table(study, reports_find(report->companion), limit, false, failure);
    }
    return r;
}

static bool is_merged(struct source source) {
    struct failure unused;
    struct reader *reader = NULL;
    bool merged = source.file &&
                  reader_open_path(source.file, source.file, &reader, &unused) == 0 &&
                  reader_is_merged(reader);
    reader_free(reader);
    return merged;
}

int command_report(const struct arguments *arguments) {
    bool of_history = history_is_asked(arguments);
    struct stat file;
    for (int i = 0; i < arguments->count; i++)
        of_history |= history_has_own_report(arguments->words[i]) &&
                      (stat(arguments->words[i], &file) < 0 || S_ISDIR(file.st_mode));
    if (of_history)
        return history_report(arguments);

    struct request request = {arguments, arguments->sources[0]};
    int status = read_request(&request);
    if (status)
        return status;
    if (arguments->list) {
        reports_list(reports, arguments->format);
        return EXIT_SUCCESS;
    }
    if (arguments->show_sql) {
        AUTO_SQL char *general = report_sql(request.count ? request.reports[0] : reports);
        AUTO_SQL char *sql = dialect_apply(general, is_merged(request.source));
        fputs(sql, stdout);
        if (filter_is_set(&arguments->filter) || arguments->step)
            say("filters and --step are not in the query; give them to gpuctl sql too");
        return EXIT_SUCCESS;
    }
    struct failure failure;
    AUTO_STUDY struct study *study = NULL;
    int r = study_open(arguments, request.source, &study, &failure);
    if (!request.source.file && !request.source.session && history_is_meant(arguments, study, r))
        return history_report(arguments);
    if (r == 0)
        r = study_warn(study, &failure);
    bool by_line = false;
    for (size_t i = 0; i < request.count; i++)
        by_line |= request.reports[i]->by_line;
    if (r == 0 && by_line && !study_has_stacks(study))
        say("%s has no call stacks; trace with --stacks", study_store(study)->name);
    if (r == 0)
        r = print_reports(study, &request, &failure);
    fflush(stdout);
    bool shows_all = request.count == 1 && request.reports[0] == reports_find("ranks");
    if (r == 0 && !shows_all)
        reports_say_unjudged(study_database(study));
    return r < 0 ? say_failure(&failure) : EXIT_SUCCESS;
}
