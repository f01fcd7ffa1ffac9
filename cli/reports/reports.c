#include "reports.h"

#include <ctype.h>

extern const char kernels_sql[], ranges_sql[], kernels_by_range_sql[], api_calls_sql[],
    copies_sql[], delays_sql[], gpus_sql[], streams_sql[], idle_sql[], gaps_sql[], memory_sql[],
    memory_peak_sql[], steps_sql[], step_times_sql[], outliers_sql[], losses_sql[],
    diagnostics_sql[], gpu_samples_sql[], counters_by_range_sql[], counters_by_kernel_sql[],
    collective_totals_sql[], communication_sql[], peers_sql[], hang_sql[], open_ranges_sql[],
    stragglers_sql[], ranks_compared_sql[], unjudged_sql[], lines_sql[], waits_sql[];

#define EXACT "Percentiles are exact."
#define CPU_ESTIMATE "CPU times are estimates, from samples 50 ms apart."
#define ENDS_LAST "Start-up and end come last. "
#define SINCE_START "Memory from before the session is not counted."
#define BY_LINE "A line is the innermost outside frameworks, or else within --source."
#define BLENDS                                                                                   \
    "A low own_% means that idle time and other work are blended in; --counters at a high rate " \
    "mends that."

const struct report reports[] = {
    {"advice", "Advice", .overview_rows = 1},
    {"stragglers", "Ranks that hold up their job", stragglers_sql,
     "The report ranks has all of them, and says which could not be judged.", .overview_rows = 8,
     .of_ranks = true},
    {"ranks", "Time of each rank", ranks_compared_sql,
     "A rank waits while it communicates, and nothing else of its own runs on its GPU.",
     .of_ranks = true},
    {"steps", "Steps", steps_sql,
     EXACT " Steps of a kind launch the same work; gpu, idle and pieces are means.", "outliers", 4,
     true},
    {"outliers", "Outliers among the steps", outliers_sql, .overview_rows = 3, .by_step = true},
    {"step-times", "Every step", step_times_sql, .by_step = true, .long_list = true},
    {"gpus", "Use of each GPU", gpus_sql,
     "Work that overlaps is counted once. This takes in warm-up.", .overview_rows = 16},
    {"samples", "Samples of each GPU", gpu_samples_sql,
     "These are of the whole GPU, whoever else used it, and whatever --pid or --range say.",
     .overview_rows = 16},
    {"streams", "Use of each stream", streams_sql, "Work that overlaps is counted once."},
    {"idle", "Idle time by cause", idle_sql, ENDS_LAST CPU_ESTIMATE, .overview_rows = 5},
    {"gaps", "Longest idle gaps", gaps_sql,
     "Gaps under 250 us are only in the report idle. " ENDS_LAST CPU_ESTIMATE},
    {"kernels", "Kernels", kernels_sql, EXACT, .overview_rows = 8},
    {"ranges", "Ranges", ranges_sql, EXACT " gpu takes in the ranges inside; gpu_own does not.",
     .overview_rows = 8},
    {"lines", "GPU time by source line", lines_sql, BY_LINE, .overview_rows = 8, .by_line = true},
    {"waits", "Waits for the GPU by source line", waits_sql, BY_LINE, .overview_rows = 3,
     .by_line = true},
    {"kernels-by-range", "Kernels by innermost range", kernels_by_range_sql},
    {"counters-by-range", "Counters by range", counters_by_range_sql,
     BLENDS " A range takes in those inside it."},
    {"counters-by-kernel", "Counters by kernel", counters_by_kernel_sql, BLENDS},
    {"api-calls", "CUDA calls", api_calls_sql, EXACT},
    {"copies", "Copies and memsets", copies_sql, EXACT},
    {"peers", "Copies between GPUs", peers_sql,
     "NCCL moves most data in its kernels, and that is not here."},
    {"collectives", "NCCL's calls", collective_totals_sql,
     "A kernel's time takes in its wait for the other ranks."},
    {"communication", "Communication that compute does not hide", communication_sql,
     "That is NCCL's kernels and copies between GPUs, while no other kernel of the process runs.",
     .overview_rows = 8},
    {"delays", "Delay from launch to start", delays_sql,
     EXACT " A long delay is a full queue, and a few us an empty one."},
    {"memory", "Device memory over time", memory_sql, SINCE_START, "memory-peak"},
    {"memory-peak", "Device memory at its peak, by range", memory_peak_sql, SINCE_START},
    {"hang", "Launches that never finished", hang_sql,
     "A stream runs its launches in order. An unconfirmed one may have finished, with its record "
     "lost. Launches from before the tracing began are not seen.",
     "open-ranges"},
    {"open-ranges", "Ranges that never ended", open_ranges_sql},
    {"losses", "Losses", losses_sql, .overview_rows = 20},
    {"warnings", "Warnings", diagnostics_sql, .overview_rows = 20},
    {NULL},
};

static bool is_named(const struct report *report, const char *name) {
    const char *own = report->name;
    while (*own && *own == (*name == '_' ? '-' : tolower((unsigned char)*name))) {
        own++;
        name++;
    }
    return !*own && !*name;
}

const struct report *reports_find_in(const struct report *list, const char *name) {
    for (const struct report *report = list; report->name; report++)
        if (is_named(report, name))
            return report;
    return NULL;
}

const struct report *reports_find(const char *name) {
    return reports_find_in(reports, name);
}

void reports_list(const struct report *list, enum format format) {
    struct listing *listing = listing_new(stdout, (struct listing_style){format});
    LISTING_COLUMNS(listing, "name", "shows");
    for (const struct report *report = list; report->name; report++)
        LISTING_ROW(listing, cell_text(report->name), cell_text(report->title));
    listing_finish(listing, true);
}

char *report_sql(const struct report *report) {
    return report->sql ? must(sqlite3_mprintf("%s", report->sql)) : advice_sql();
}

void reports_say_unjudged(sqlite3 *db) {
    AUTO_FINALIZE sqlite3_stmt *rows = NULL;
    sqlite3_prepare_v2(db, unjudged_sql, -1, &rows, NULL);
    while (sqlite3_step(rows) == SQLITE_ROW)
        say("%s", sqlite3_column_text(rows, 0));
}
