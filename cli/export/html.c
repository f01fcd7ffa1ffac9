/* One web page that needs nothing else. Its parts are in page/, and its data is JSON: no name is
 * ever written as HTML. */
#include "export.h"

#include "cell_text.h"
#include "excerpt.h"
#include "explain/load.h"
#include "html_explain.h"
#include "html_timeline.h"
#include "reports/reports.h"
#include "stacks.h"
#include "streams.h"
#include "units.h"

#include <inttypes.h>

#define MAX_TABLE_ROWS 1000
#define MAX_STACKS 10000

extern const char page_html[], page_css[], common_js[], bars_js[], timeline_js[], selection_js[],
    tables_js[], flame_js[], explain_js[], main_js[];

static void write_text(FILE *out, const char *key, const char *text) {
    struct cell cell = cell_text(text);
    fprintf(out, "\"%s\": ", key);
    write_json_cell(out, &cell);
    fputs(",\n", out);
}

/* Returns how many rows there are, of which only the first are written. */
static int64_t write_rows(const struct export *export, FILE *out, const char *key, const char *sql,
                          uint64_t limit) {
    struct excerpt excerpt;
    fprintf(out, "\"%s\": ", key);
    excerpt_open(&excerpt, out, (struct listing_style){FORMAT_JSON}, limit);
    int r = study_query(export->study, sql, &excerpt.sink, export->failure);
    excerpt_close(&excerpt, r == 0, "");
    fputs(",", out);
    return r < 0 ? r : (int64_t)excerpt.rows;
}

static int write_reports(const struct export *export, FILE *out) {
    fputs("\"reports\": [", out);
    for (const struct report *report = reports; report->name; report++) {
        if (report->long_list || (report->of_ranks && !study_judges_ranks(export->study)))
            continue;
        AUTO_SQL char *sql = report_sql(report);
        fputs(report == reports ? "{" : ",\n{", out);
        write_text(out, "name", report->name);
        write_text(out, "title", report->title);
        write_text(out, "note", report->note);
        int64_t rows = write_rows(export, out, "rows", sql, MAX_TABLE_ROWS);
        if (rows < 0)
            return (int)rows;
        fprintf(out, "\"count\": %" PRId64 "}", rows);
    }
    fputs("],\n", out);
    return 0;
}

struct flame {
    FILE *out;
    size_t count;
    int64_t rest_ns;
};

static void write_stack(void *context, const struct stack *stack) {
    struct flame *flame = context;
    if (flame->count++ >= MAX_STACKS) {
        flame->rest_ns += stack->gpu_ns;
        return;
    }
    fprintf(flame->out, "[%" PRId64, stack->gpu_ns);
    for (size_t i = 0; i < stack->depth; i++) {
        fputc(',', flame->out);
        write_json_text(flame->out, stack->frames[i].label, strlen(stack->frames[i].label));
    }
    fputs("],\n", flame->out);
}

static void write_filters(const struct scope *scope, FILE *out) {
    const struct filter *filter = &scope->filter;
    char time[UNITS_TEXT_BYTES];
    sqlite3_str *text = sqlite3_str_new(NULL);
    if (filter->since_ns)
        sqlite3_str_appendf(text, " --since %s", units_format_duration(scope->since, time));
    if (filter->until_ns)
        sqlite3_str_appendf(text, " --until %s", units_format_duration(scope->until, time));
    for (size_t i = 0; i < filter->pid_count; i++)
        sqlite3_str_appendf(text, " --pid %u", filter->pids[i]);
    for (int device = 0; device < 64; device++)
        if (filter->devices >> device & 1)
            sqlite3_str_appendf(text, " --device %d", device);
    for (size_t i = 0; i < filter->rank_count; i++)
        sqlite3_str_appendf(text, " --rank %u", filter->ranks[i]);
    if (filter->host)
        sqlite3_str_appendf(text, " --host %Q", filter->host);
    if (filter->range)
        sqlite3_str_appendf(text, " --range %Q", filter->range);
    AUTO_SQL char *filters = sqlite3_str_finish(text);
    write_text(out, "filters", filters);
}

static const struct {
    const char *key;
    const char *sql;
} facts[] = {
    {"session", "SELECT min(id) AS id, iif(count(*) = 1, min(host), count(DISTINCT host) || ' "
                "hosts') AS host, count(*) AS count, max(state) AS state, min(start_ns) / 1000000 "
                "AS start_ms, max(end_ns) - min(start_ns) AS duration_ns FROM session"},
    {"processes",
     "SELECT process_id, pid, /*merged host || ' ' || */command AS command, rank FROM processes"},
    {"missing", "SELECT NULL AS host WHERE 0/*merged  UNION ALL SELECT host FROM missing_nodes*/"},
    {"threads", "SELECT process_id, tid, name FROM threads"},
    {"streams", "SELECT process_id, stream, name FROM streams WHERE name IS NOT NULL"},
    {"method", "SELECT * FROM step_method"},
    {"shares", "SELECT cause, idle, sum(total_ns) AS total_ns FROM gpu_time WHERE steady "
               "GROUP BY 1, 2 HAVING sum(total_ns) > 0 ORDER BY idle, cause != 'busy', 3 DESC"},
};

static int write_data(const struct export *export, const struct html_timeline *timeline,
                      FILE *out) {
    struct row none, overview;
    int r = advice_explain_none(export->study, &none, export->failure);
    if (r == 0)
        r = study_query_row(export->study, overview_line_sql, &overview, export->failure);
    if (r != 0)
        return r;
    fputc('{', out);
    write_text(out, "no_advice", none.texts[0]);
    write_text(out, "overview", overview.texts[0]);
    write_filters(study_scope(export->study), out);
    for (size_t i = 0; i < ARRAY_SIZE(facts) && r == 0; i++) {
        int64_t rows = write_rows(export, out, facts[i].key, facts[i].sql, NO_LIMIT);
        r = (int)MIN(rows, 0);
    }
    if (r == 0)
        r = write_reports(export, out);
    AUTO_SUBJECTS struct subjects subjects = {0};
    if (r == 0 && explain_was_inspected(export->study))
        r = explain_load(export->study, NULL, HTML_MAX_KERNELS, &subjects, export->failure);
    fputs("\"explained\": ", out);
    html_explain_write_json(&subjects, out);
    fputs(",\n", out);
    struct flame flame = {out};
    fputs("\"stacks\": [", out);
    if (r == 0)
        r = export_each_stack(export, OWN_FRAMES, write_stack, &flame);
    fprintf(out, "[%" PRId64 ", \"(smaller stacks)\"]],\n\"timeline\": ", flame.rest_ns);
    html_timeline_write_json(timeline, out);
    fputc('}', out);
    return r;
}

static int write_scripts(const struct export *export, struct html_timeline *timeline) {
    static const char *const scripts[] = {common_js, bars_js,  timeline_js, selection_js,
                                          tables_js, flame_js, explain_js,  main_js};
    FILE *out = export->out;
    fputs("<script id=\"data\" type=\"application/json\">", out);
    FILE *json = stream_script_json(out);
    int r = write_data(export, timeline, json);
    fclose(json);

    fputs("</script>\n<script id=\"bars\" type=\"text/plain\">", out);
    FILE *base64 = stream_base64(out);
    FILE *gzip = stream_gzip(base64);
    html_timeline_write_bars(timeline, gzip);
    fclose(gzip);
    fclose(base64);

    fputs("</script>\n<script>\n", out);
    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
        fputs(scripts[i], out);
    fputs("</script>", out);
    return r;
}

#define STYLE_MARK "<!-- style -->"
#define SCRIPTS_MARK "<!-- scripts -->"

int export_html(const struct export *export) {
    const struct analysis *analysis;
    int r = study_analyse(export->study, DEPTH_CAUSES, &analysis, export->failure);
    if (r < 0)
        return r;
    say_progress("drawing the timeline");
    struct html_timeline *timeline = html_timeline_new(analysis);
    const char *style = strstr(page_html, STYLE_MARK);
    const char *body = style + strlen(STYLE_MARK);
    const char *scripts = strstr(body, SCRIPTS_MARK);
    fprintf(export->out, "%.*s<style>\n%s</style>%.*s", (int)(style - page_html), page_html,
            page_css, (int)(scripts - body), body);
    r = write_scripts(export, timeline);
    fputs(scripts + strlen(SCRIPTS_MARK), export->out);
    html_timeline_free(timeline);
    return r;
}
