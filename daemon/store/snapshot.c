#include "snapshot.h"

#include "creation.h"
#include "script.h"
#include "seal.h"

#include <string.h>

#define DOING "cannot save the flight recorder"
#define BUSY_MS 5000

extern const char snapshot_sql[], snapshot_crash_sql[];

static const char until_sql[] = "SELECT min(:until, coalesce(duration, :until)) FROM raw_session";
static const char since_sql[] =
    "SELECT min(:until, max(coalesce((SELECT max(start) FROM raw_launches WHERE start <= :until "
    "AND :by_launch), :until) - :length, (SELECT coalesce(max(stop), 0) FROM raw_losses WHERE "
    "reason = 'aged_out')))";
static const char stuck_sql[] =
    "SELECT 1 FROM unfinished, raw_session WHERE unfinished.state = 'unfinished' AND process_id "
    "NOT IN (SELECT "
    "process FROM raw_process_ends) AND launch_ns < epoch_ns + :before LIMIT 1";

struct plan {
    int64_t since;
    int64_t until;
    char reason[SNAPSHOT_REASON_BYTES];
};

static int find_crash(sqlite3 *db, const char *processes, struct plan *plan,
                      struct failure *failure) {
    AUTO_FINALIZE sqlite3_stmt *crash = NULL;
    int code = sqlite3_prepare_v2(db, snapshot_crash_sql, -1, &crash, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_bind_text(crash, 1, processes, -1, SQLITE_STATIC);
    if (code == SQLITE_OK)
        code = sqlite3_step(crash);
    if (code == SQLITE_ROW)
        snprintf(plan->reason, sizeof(plan->reason), "%s", sqlite3_column_text(crash, 0));
    return code == SQLITE_ROW || code == SQLITE_DONE ? 0 : fail_database(failure, db, DOING);
}

static int make_plan(const char *path, const struct snapshot_order *order, struct plan *plan,
                     struct failure *failure) {
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(db, BUSY_MS) != SQLITE_OK)
        return fail_database(failure, db, DOING);
    memcpy(plan->reason, order->reason, sizeof(plan->reason));
    int r = *order->crashes ? find_crash(db, order->crashes, plan, failure) : 0;
    if (r == 0)
        r = script_run(db, until_sql, PARAMETERS({":until", cell_integer(order->until)}),
                       &plan->until, DOING, failure);
    int64_t stuck = 0;
    if (r == 0 && order->stuck_for_ns)
        r = script_run(db, stuck_sql,
                       PARAMETERS({":before", cell_integer(plan->until - order->stuck_for_ns)}),
                       &stuck, DOING, failure);
    if (stuck)
        snprintf(plan->reason, sizeof(plan->reason),
                 "the flight recorder ended while a launch was stuck");
    if (r < 0)
        return r;
    return script_run(
        db, since_sql,
        PARAMETERS({":until", cell_integer(plan->until)},
                   {":length", cell_integer(order->length_ns)},
                   {":by_launch", cell_integer(order->origin == GPUD__ORIGIN__ORIGIN_SNAPSHOT)}),
        &plan->since, DOING, failure);
}

static int fill_store(const char *directory, const Gpud__SessionInfo *session, const char *path,
                      const struct plan *plan, int64_t delivered, struct failure *failure) {
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    int r = creation_make_store(directory, session, 0, &db, failure);
    if (r < 0)
        return r;
    sqlite3_busy_timeout(db, BUSY_MS);
    r = database_exec_formatted(db, DOING, failure, "ATTACH %Q AS old", path);
    if (r == 0)
        r = script_run(db, snapshot_sql,
                       PARAMETERS({":since", cell_integer(plan->since)},
                                  {":until", cell_integer(plan->until)},
                                  {":delivered", cell_integer(delivered)},
                                  {":reason", cell_text(plan->reason)}),
                       NULL, DOING, failure);
    if (r < 0)
        return r;
    sqlite3 *taken = db;
    db = NULL;
    return seal_store(directory, session, taken, failure);
}

int snapshot_take(const char *directory, const struct snapshot_order *order,
                  Gpud__SessionList *made, struct failure *failure) {
    AUTO_LIST Gpud__SessionList recorders = GPUD__SESSION_LIST__INIT;
    int r = catalogue_list(directory, ANY_USER, order->recorder, 0, &recorders, failure);
    if (r == 0 && !recorders.n_sessions)
        return catalogue_fail_missing(order->recorder, failure);
    char path[PATH_MAX];
    struct plan plan = {0};
    catalogue_store_path(directory, order->recorder, "", path);
    if (r == 0)
        r = make_plan(path, order, &plan, failure);
    if (r < 0 || (order->origin == GPUD__ORIGIN__ORIGIN_SNAPSHOT && !*plan.reason))
        return r;

    Gpud__SessionInfo session = *recorders.sessions[0];
    session.origin = order->origin;
    session.reason = plan.reason;
    session.watched_from_epoch_ns = order->watched_from_epoch_ns;
    session.state = STATE_COMPLETE;
    session.note = "";
    session.end_epoch_ns = session.start_epoch_ns + plan.until;
    session.start_epoch_ns += plan.since;
    AUTO_CLOSE int lock = catalogue_add(directory, &session, failure);
    if (lock < 0)
        return lock;
    r = fill_store(directory, &session, path, &plan, order->delivered, failure);
    if (r == 0)
        return catalogue_list(directory, ANY_USER, session.id, 0, made, failure);
    struct failure ignored;
    catalogue_remove(directory, session.id, &ignored);
    return r;
}
