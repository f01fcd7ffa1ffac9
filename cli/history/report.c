#include "history.h"

#include "excerpt.h"
#include "message.h"
#include "reports/reports.h"

#define OVERVIEW_REPORTS 2

extern const char history_jobs_sql[], history_kernels_sql[], history_windows_sql[];

#define KERNEL_SHARE "kernels_% is of each process's time, while it was being traced."

static const struct report own_reports[] = {
    {"jobs", "Watched jobs", history_jobs_sql, KERNEL_SHARE},
    {"kernels", "Kernels", history_kernels_sql,
     "estimated is scaled up from the windows, and share_% is of the job's. Percentiles are within "
     "19%."},
    {"windows", "Windows, and the time that each stands for", history_windows_sql,
     "gpuctl report SESSION has a window's detail. kernel is the one that took most time."},
    {NULL},
};

bool history_has_own_report(const char *name) {
    return reports_find_in(own_reports, name) && !reports_find(name);
}

static int print_report(struct reader *reader, const struct report *report,
                        const struct arguments *arguments, struct failure *failure) {
    bool table = arguments->format == FORMAT_TABLE;
    struct excerpt excerpt;
    excerpt_open(&excerpt, stdout,
                 (struct listing_style){arguments->format, true, table ? report->title : NULL},
                 excerpt_limit(arguments->limit, arguments->format));
    int r = reader_query(reader, report->sql, &excerpt.sink, failure);
    excerpt_close(&excerpt, r == 0, "--limit all");
    if (r == 0 && table && excerpt.rows)
        printf("  %s\n", report->note);
    return r;
}

static const struct report *nth_report(const struct arguments *arguments, int n) {
    return arguments->count ? reports_find_in(own_reports, arguments->words[n]) : &own_reports[n];
}

int history_report(const struct arguments *arguments) {
    int status = history_check(arguments);
    if (status)
        return status;
    bool one = arguments->show_sql || arguments->format != FORMAT_TABLE;
    int count = arguments->count ? arguments->count : one ? 1 : OVERVIEW_REPORTS;
    for (int i = 0; i < count; i++)
        if (!nth_report(arguments, i))
            return say_usage("report",
                             "the history has the reports jobs, kernels and windows, and no '%s'; "
                             "windows names the sessions that have the others",
                             arguments->words[i]);
    if (one && count > 1)
        return say_usage("report", "CSV, JSON and --show-sql are for one report at a time");
    if (arguments->list || arguments->show_sql) {
        if (arguments->list)
            reports_list(own_reports, arguments->format);
        else
            fputs(nth_report(arguments, 0)->sql, stdout);
        return EXIT_SUCCESS;
    }

    struct failure failure;
    AUTO_HISTORY struct reader *reader = NULL;
    int r = history_open(arguments, history_period(arguments), &reader, &failure);
    for (int i = 0; i < count && r == 0; i++)
        r = print_report(reader, nth_report(arguments, i), arguments, &failure);
    fflush(stdout);
    return r < 0 ? say_failure(&failure) : EXIT_SUCCESS;
}
