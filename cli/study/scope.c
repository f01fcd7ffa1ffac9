#include "scope.h"

#include "dialect.h"
#include "frame_owner.h"
#include "message.h"
#include "schema.h"
#include "units.h"

#include <inttypes.h>
#include <string.h>

#define DOING "cannot apply the filters"

extern const char scoped_sql[], filtered_totals_sql[], talking_sql[];

#define WORK "coalesce(device, -1)", "start_ns", "NULL", "range_id"

/* The expressions that say where each view's rows belong. */
static const struct {
    const char *name;
    const char *device;
    const char *start;
    const char *end; /* NULL for what is chosen by its start alone */
    const char *range;
    const char *process; /* NULL for process_id */
} views[] = {
    {"kernels", WORK},
    {"memcpys", WORK},
    {"memsets", WORK},
    {"allocations", WORK},
    {"graphs", WORK},
    {"gpu_work", WORK},
    {"api_calls", "NULL", "start_ns", "NULL", "range_id"},
    {"syncs", "NULL", "start_ns", "NULL", "range_id"},
    {"ranges", "NULL", "start_ns", "coalesce(end_ns, 1 << 62)", "id"},
    {"collectives", "NULL", "start_ns", "NULL", "range_id"},
    {"unfinished", "coalesce(device, -1)", "NULL", "NULL", "range_id"},
    {"marks", "NULL", "time_ns", "NULL"},
    {"counters", "NULL", "time_ns", "NULL"},
    {"cpu_use", "NULL", "start_ns", "end_ns"},
    {"device_samples", "device", "start_ns", "end_ns", NULL, "NULL"},
    {"device_errors", "device", "time_ns", "NULL", NULL, "NULL"},
    {"process_memory", "device", "time_ns", "NULL"},
    {"losses", "NULL", "start_ns", "coalesce(end_ns, 1 << 62)"},
    {"diagnostics", "NULL", "NULL", "NULL"},
    {"streams", "coalesce(device, -1)", "NULL", "NULL"},
    {"process_devices", "device", "NULL", "NULL"},
    {"kernel_builds", "coalesce(device, -1)", "NULL", "NULL"},
    {"kernel_facts", "coalesce(device, -1)", "NULL", "NULL"},
    {"kernel_metrics", "coalesce(device, -1)", "NULL", "NULL"},
    {"instructions", "coalesce(device, -1)", "NULL", "NULL"},
    {"instruction_counts", "coalesce(device, -1)", "NULL", "NULL"},
    {"pc_samples", "coalesce(device, -1)", "NULL", "NULL"},
    {"device_ranges", "coalesce(device, -1)", "NULL", "NULL"},
    {"stacks", "NULL", "NULL", "NULL"},
    {"launch_stacks", "NULL", "NULL", "NULL"},
    {"sync_stacks", "NULL", "NULL", "NULL"},
    {"threads", "NULL", "NULL", "NULL"},
    {"processes", "NULL", "NULL", "NULL"},
};

bool name_matches(const char *pattern, const char *name) {
    return name && (strcmp(pattern, name) == 0 || sqlite3_strglob(pattern, name) == 0);
}

bool scope_is_device(const struct scope *scope, int64_t device) {
    return (uint64_t)device < scope_device_limit(scope) && (device + 1) % DEVICES_PER_HOST;
}

struct cell scope_gpu_name(const struct scope *scope, int64_t device) {
    if (!scope_is_device(scope, device))
        return NULL_CELL;
    if (device < DEVICES_PER_HOST)
        return cell_integer(device);
    char **name = &scope->gpu_names[device];
    if (!*name)
        *name = must(sqlite3_mprintf("%s:%d", scope->hosts[device / DEVICES_PER_HOST],
                                     (int)(device % DEVICES_PER_HOST)));
    return cell_text(*name);
}

static void gpu_name(sqlite3_context *context, int count, sqlite3_value **values) {
    struct cell name =
        sqlite3_value_type(values[0]) == SQLITE_INTEGER
            ? scope_gpu_name(sqlite3_user_data(context), sqlite3_value_int64(values[0]))
            : NULL_CELL;
    if (name.type == CELL_TEXT)
        sqlite3_result_text(context, name.bytes, (int)name.length, SQLITE_TRANSIENT);
    else if (name.type == CELL_INTEGER)
        sqlite3_result_int64(context, name.integer);
}

bool scope_admits(const struct scope *scope, int64_t process, int64_t device) {
    uint64_t devices = scope->filter.devices;
    device %= DEVICES_PER_HOST;
    if (devices && device != ANY_DEVICE && (device < 0 || device > 63 || !(devices >> device & 1)))
        return false;
    for (size_t i = 0; i < scope->process_count; i++)
        if (scope->processes[i] == process)
            return true;
    return !scope->process_count || !process;
}

static int64_t value_or(sqlite3_value *value, int64_t otherwise) {
    return sqlite3_value_type(value) == SQLITE_NULL ? otherwise : sqlite3_value_int64(value);
}

/* in_scope(process, device, start, end). NULL stands for what does not apply. */
static void in_scope(sqlite3_context *context, int count, sqlite3_value **values) {
    const struct scope *scope = sqlite3_user_data(context);
    int64_t start = value_or(values[2], scope->since);
    sqlite3_result_int(
        context, start < scope->until && value_or(values[3], start) >= scope->since &&
                     scope_admits(scope, value_or(values[0], 0), value_or(values[1], ANY_DEVICE)));
}

static void matches(sqlite3_context *context, int count, sqlite3_value **values) {
    const char *pattern = (const char *)sqlite3_value_text(values[0]);
    sqlite3_result_int(
        context, pattern && name_matches(pattern, (const char *)sqlite3_value_text(values[1])));
}

/* `present` is a query for one number. If that is 0, fails with the texts that `others` gives. */
static int require(sqlite3 *db, const char *present, const char *missing, const char *others,
                   struct failure *failure) {
    int64_t count;
    if (database_integer(db, present, &count) != SQLITE_OK)
        return fail_database(failure, db, DOING);
    if (count)
        return 0;
    AUTO_SQL char *sql = must(sqlite3_mprintf(
        "WITH others(text) AS (%s LIMIT 13) SELECT CASE count(*) WHEN 0 THEN 'none' "
        "ELSE group_concat(substr(text, 1, 50), ', ') || iif(count(*) = 13, ', ...', '') END "
        "FROM others",
        others));
    AUTO_FINALIZE sqlite3_stmt *list = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &list, NULL) || sqlite3_step(list) != SQLITE_ROW)
        return fail_database(failure, db, DOING);
    return fail(failure, -ENOENT, "%s; the trace has %s", missing, sqlite3_column_text(list, 0));
}

int scope_check_range(sqlite3 *db, const char *option, const char *pattern,
                      struct failure *failure) {
    AUTO_SQL char *present = must(sqlite3_mprintf(
        "SELECT count(*) FROM main.range_totals WHERE name_matches(%Q, name)", pattern));
    AUTO_SQL char *missing = must(sqlite3_mprintf("%s '%.200s' matches no range", option, pattern));
    return require(
        db, present, missing,
        "SELECT name FROM main.range_totals WHERE name IS NOT NULL ORDER BY host_ns DESC", failure);
}

static int check_number(sqlite3 *db, const char *view, const char *column, int64_t number,
                        struct failure *failure) {
    char present[96], missing[96], others[96];
    snprintf(present, sizeof(present), "SELECT count(*) FROM main.%s WHERE %s = %" PRId64, view,
             column, number);
    snprintf(missing, sizeof(missing), "--%s %" PRId64 " matches nothing", column, number);
    snprintf(others, sizeof(others), "SELECT DISTINCT %s FROM main.%s ORDER BY 1", column, view);
    return require(db, present, missing, others, failure);
}

static int check_host(sqlite3 *db, const char *pattern, struct failure *failure) {
    AUTO_SQL char *present = must(
        sqlite3_mprintf("SELECT count(*) FROM main.session WHERE name_matches(%Q, host)", pattern));
    AUTO_SQL char *missing = must(sqlite3_mprintf("--host '%.200s' matches nothing", pattern));
    return require(db, present, missing, "SELECT DISTINCT host FROM main.session ORDER BY 1",
                   failure);
}

static int check_source(sqlite3 *db, const char *pattern, struct failure *failure) {
    AUTO_SQL char *missing =
        must(sqlite3_mprintf("--source '%.200s' matches no file in a call stack", pattern));
    return require(db, "SELECT count(*) FROM ranked_frames WHERE rank = 0", missing,
                   "SELECT DISTINCT short_path(file) FROM stacks WHERE line ORDER BY "
                   "frame_rank(function, file, line, module, NULL), 1",
                   failure);
}

static bool is_listed(const uint32_t *list, size_t count, int64_t number) {
    for (size_t i = 0; i < count; i++)
        if (list[i] == number)
            return true;
    return !count;
}

static int find_hosts(struct scope *scope, sqlite3 *db, struct failure *failure) {
    AUTO_FINALIZE sqlite3_stmt *hosts = NULL;
    if (sqlite3_prepare_v2(db, "SELECT coalesce(name, '') FROM raw_hosts ORDER BY id LIMIT 65000",
                           -1, &hosts, NULL))
        return fail_database(failure, db, DOING);
    while (sqlite3_step(hosts) == SQLITE_ROW) {
        scope->hosts = must(reallocarray(scope->hosts, ++scope->host_count + 1, sizeof(char *)));
        scope->hosts[scope->host_count] = must(strdup((const char *)sqlite3_column_text(hosts, 0)));
    }
    scope->gpu_names = must(calloc(scope_device_limit(scope), sizeof(char *)));
    return 0;
}

static int run_script(const struct scope *scope, sqlite3 *db, const char *script,
                      struct failure *failure) {
    AUTO_SQL char *sql = dialect_apply(script, scope->host_count);
    return database_exec(db, sql, DOING, failure);
}

/* Those that --pid, --rank and --host name, and that used a GPU that --device names. */
static int find_processes(struct scope *scope, sqlite3 *db, struct failure *failure) {
    const struct filter *filter = &scope->filter;
    AUTO_FINALIZE sqlite3_stmt *images = NULL;
    if (!filter->pid_count && !filter->devices && !filter->rank_count && !filter->host)
        return 0;
    AUTO_SQL char *sql = dialect_apply(
        "SELECT process_id, pid, coalesce(rank, -1) FROM main.processes "
        "WHERE (?1 = 0 OR process_id IN (SELECT process FROM ("
        "SELECT process, device FROM raw_lanes JOIN raw_devices USING (process, ordinal) "
        "UNION SELECT process, device FROM raw_launched JOIN raw_devices USING (process, ordinal) "
        "UNION SELECT process, device FROM raw_gpu_memory) WHERE ?1 >> (device & 255) & 1))"
        "/*merged  AND (?2 IS NULL OR name_matches(?2, host))*/",
        scope->host_count);
    if (sqlite3_prepare_v2(db, sql, -1, &images, NULL))
        return fail_database(failure, db, DOING);
    sqlite3_bind_int64(images, 1, (int64_t)filter->devices);
    sqlite3_bind_text(images, 2, filter->host, -1, SQLITE_STATIC);
    int code;
    while ((code = sqlite3_step(images)) == SQLITE_ROW) {
        if (!is_listed(filter->pids, filter->pid_count, sqlite3_column_int64(images, 1)) ||
            !is_listed(filter->ranks, filter->rank_count, sqlite3_column_int64(images, 2)))
            continue;
        scope->processes =
            must(reallocarray(scope->processes, scope->process_count + 1, sizeof(int64_t)));
        scope->processes[scope->process_count++] = sqlite3_column_int64(images, 0);
    }
    if (code != SQLITE_DONE)
        return fail_database(failure, db, DOING);
    return scope->process_count ? 0
           : filter->rank_count || filter->host
               ? fail(failure, -ENOENT, "no process passes all of these filters")
               : fail(failure, -ENOENT, "no process %sused a GPU that --device names",
                      filter->pid_count ? "that --pid names " : "");
}

static int find_times(struct scope *scope, sqlite3 *db, struct failure *failure) {
    const struct filter *filter = &scope->filter;
    int64_t epoch_ns, last;
    if (database_integer(db, "SELECT epoch_ns FROM raw_session", &epoch_ns) ||
        database_integer(db,
                         "SELECT max(coalesce(duration, stored_until, 0), "
                         "(SELECT coalesce(max(stop), 0) FROM raw_busy)) FROM raw_session",
                         &last))
        return fail_database(failure, db, DOING);
    int64_t since = (int64_t)filter->since_ns;
    int64_t until = (int64_t)filter->until_ns;
    scope->since = !since ? INT64_MIN : since - (since >= EPOCH_TIMES_FROM ? epoch_ns : 0);
    scope->until = !until ? INT64_MAX : until - (until >= EPOCH_TIMES_FROM ? epoch_ns : 0);
    char text[UNITS_TEXT_BYTES];
    if (scope->since >= scope->until)
        return fail(failure, -ERANGE, "--since must come before --until");
    if (scope->since > last || scope->until <= 0)
        return fail(failure, -ERANGE,
                    "--%s is outside the trace, which lasts %s; times count from its start",
                    scope->until <= 0 ? "until" : "since", units_format_duration(last, text));
    return 0;
}

static int hide_views(const struct scope *scope, sqlite3 *db, struct failure *failure) {
    int r = 0;
    for (size_t i = 0; i < ARRAY_SIZE(views) && r == 0; i++) {
        const char *name = views[i].name;
        AUTO_SQL char *whole = database_has(db, "main", name)
                                   ? must(sqlite3_mprintf("SELECT * FROM main.%s", name))
                                   : schema_stand_in_query(db, name);
        if (!whole)
            return fail_database(failure, db, DOING);
        bool by_range = scope->filter.range && views[i].range;
        /* What belongs to no process goes with the hosts of those that are chosen. */
        bool by_host = scope->host_count && scope->process_count && database_has(db, "main", name);
        r = database_exec_formatted(
            db, DOING, failure,
            "DROP VIEW IF EXISTS temp.%s; CREATE TEMP VIEW %s AS SELECT * FROM (%s) WHERE "
            "in_scope(%s, %s, "
            "%s - (SELECT epoch_ns FROM raw_session), %s - (SELECT epoch_ns FROM raw_session)) "
            "AND %s %s %s",
            name, name, whole, views[i].process ? views[i].process : "process_id", views[i].device,
            views[i].start, views[i].end, by_range ? views[i].range : "1",
            by_range ? "IN scope_ranges" : "",
            by_host ? "AND host IN (SELECT host FROM main.processes WHERE in_scope(process_id, "
                      "NULL, NULL, NULL))"
                    : "");
    }
    return r < 0 ? r : run_script(scope, db, filtered_totals_sql, failure);
}

int scope_apply(struct scope *scope, const struct filter *filter, struct reader *reader,
                struct failure *failure) {
    sqlite3 *db = reader_database(reader);
    int flags = SQLITE_UTF8 | SQLITE_INNOCUOUS;
    scope->filter = *filter;
    if (sqlite3_create_function(db, "in_scope", 4, flags, scope, in_scope, NULL, NULL) ||
        sqlite3_create_function(db, "gpu_name", 1, flags, scope, gpu_name, NULL, NULL) ||
        sqlite3_create_function(db, "name_matches", 2, flags, NULL, matches, NULL, NULL) ||
        frame_owner_register(db))
        return fail_database(failure, db, DOING);

    int r = reader_is_merged(reader) ? find_hosts(scope, db, failure) : 0;
    if (r == 0)
        r = find_times(scope, db, failure);
    if (r == 0 && filter->host)
        r = check_host(db, filter->host, failure);
    for (size_t i = 0; i < filter->rank_count && r == 0; i++)
        r = check_number(db, "processes", "rank", filter->ranks[i], failure);
    for (size_t i = 0; i < filter->pid_count && r == 0; i++)
        r = check_number(db, "processes", "pid", filter->pids[i], failure);
    for (int device = 0; device < 64 && r == 0; device++)
        if (filter->devices >> device & 1)
            r = check_number(db, "devices", "device", device, failure);
    if (r == 0)
        r = find_processes(scope, db, failure);
    if (r == 0 && filter->range)
        r = scope_check_range(db, "--range", filter->range, failure);
    if (r == 0)
        r = database_exec_formatted(db, DOING, failure,
                                    "CREATE TEMP VIEW scope AS SELECT %Q AS range, %lld AS since, "
                                    "%lld AS until, %Q AS source; %s",
                                    filter->range, (long long)MAX(scope->since, 0),
                                    (long long)scope->until, filter->source, talking_sql);
    if (r == 0)
        r = run_script(scope, db, scoped_sql, failure);
    if (r == 0 && filter->source)
        r = check_source(db, filter->source, failure);
    return r == 0 && filter_is_set(filter) ? hide_views(scope, db, failure) : r;
}

void scope_clear(struct scope *scope) {
    for (size_t i = 0; scope->gpu_names && i < scope_device_limit(scope); i++)
        sqlite3_free(scope->gpu_names[i]);
    for (size_t i = 1; i <= scope->host_count; i++)
        free(scope->hosts[i]);
    free(scope->gpu_names);
    free(scope->hosts);
    free(scope->processes);
}
