#include "live_copy.h"

#include "inserter.h"
#include "message.h"

#define DOING "cannot copy the live session"

static int copy_query(struct trace *trace, const char *sql, sqlite3 *db, const char *table,
                      struct failure *failure) {
    struct inserter inserter;
    inserter_open(&inserter, db, table);
    return inserter_close(&inserter, trace_query(trace, sql, &inserter.sink, failure), failure);
}

static int copy_object(struct trace *trace, sqlite3_stmt *object, sqlite3 *db,
                       struct failure *failure) {
    int r = database_exec(db, (const char *)sqlite3_column_text(object, 0), DOING, failure);
    const char *table = (const char *)sqlite3_column_text(object, 1);
    if (r < 0 || !table)
        return r;
    AUTO_SQL char *sql = must(sqlite3_mprintf("SELECT * FROM main.\"%w\"", table));
    return copy_query(trace, sql, db, table, failure);
}

int live_copy_take(struct trace *trace, struct failure *failure) {
    AUTO_CLOSE int fd = -1;
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    AUTO_CLOSE_DB sqlite3 *list = NULL;
    AUTO_FINALIZE sqlite3_stmt *objects = NULL;
    say_progress("copying the live session");
    int r = scratch_open(&db, &fd, failure);
    if (r == 0 && sqlite3_open(":memory:", &list) != SQLITE_OK)
        r = fail_database(failure, list, DOING);
    if (r == 0)
        r = database_exec(list, "CREATE TABLE objects (sql, table_name)", DOING, failure);
    if (r == 0)
        r = copy_query(trace,
                       "SELECT sql, iif(type = 'table', name, NULL) FROM sqlite_master "
                       "WHERE sql IS NOT NULL",
                       list, "objects", failure);
    if (r == 0 && sqlite3_prepare_v2(list, "SELECT * FROM objects", -1, &objects, NULL))
        r = fail_database(failure, list, DOING);
    while (r == 0 && sqlite3_step(objects) == SQLITE_ROW)
        r = copy_object(trace, objects, db, failure);
    if (r == 0)
        r = database_exec_formatted(db, DOING, failure,
                                    "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                                    STORE_APPLICATION_ID, STORE_FORMAT);
    say_progress(NULL);
    return r < 0 ? r : take_fd(&fd);
}
