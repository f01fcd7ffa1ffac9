#include "history_file.h"

#include "script.h"

#include <inttypes.h>

#define DOING "cannot read the history"
/* Of SQLite's pages, which have 4 KiB: enough for a reply, and more than it may have. */
#define FULL_PAGES 256
#define MOST_PAGES 8192

extern const char history_page_sql[];

void history_path(const char *directory, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/history.db", directory);
}

int history_format(sqlite3 *db, const char *schema, struct failure *failure) {
    char sql[48];
    int64_t format;
    snprintf(sql, sizeof(sql), "PRAGMA %s.user_version", schema);
    if (database_integer(db, sql, &format) != SQLITE_OK)
        return fail_database(failure, db, DOING);
    if (format < 0 || format > HISTORY_FORMAT)
        return fail(failure, -EPROTONOSUPPORT,
                    "history.db has format %" PRId64 ", from a newer gpud; upgrade", format);
    return (int)format;
}

static int fill_page(sqlite3 *db, uid_t uid, const Gpud__HistoryRequest *request,
                     Gpud__HistoryPage *page, struct failure *failure) {
    int64_t after = (int64_t)MIN(request->after, INT64_MAX);
    int64_t generation = 0;
    int64_t pages = 0;
    int64_t until = request->until_epoch_ns ? request->until_epoch_ns : INT64_MAX;
    int r = script_run(db, "BEGIN; SELECT number FROM whole.raw_generation", NULL, &generation,
                       DOING, failure);
    while (r == 0 && pages < FULL_PAGES) {
        r = script_run(db, history_page_sql,
                       PARAMETERS({":after", cell_integer(after)},
                                  {":uid", cell_integer(uid == ANY_USER ? -1 : (int64_t)uid)},
                                  {":since", cell_integer(request->since_epoch_ns)},
                                  {":until", cell_integer(until)},
                                  {":job", cell_text(request->job)}),
                       &after, DOING, failure);
        if (r < 0 || !after)
            break;
        r = script_run(db, "PRAGMA main.page_count", NULL, &pages, DOING, failure);
    }
    page->next = (uint64_t)after;
    page->generation = (uint64_t)generation;
    return r < 0 ? r : database_exec(db, "COMMIT", DOING, failure);
}

int history_read_page(const char *directory, uid_t uid, const Gpud__HistoryRequest *request,
                      Gpud__HistoryPage *page, struct failure *failure) {
    char path[PATH_MAX];
    history_path(directory, path);
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    if (sqlite3_open_v2(":memory:", &db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(db, HISTORY_BUSY_MS) != SQLITE_OK)
        return fail_database(failure, db, DOING);
    int r = database_exec_formatted(db, DOING, failure, "PRAGMA max_page_count = %d; %s",
                                    MOST_PAGES, history_sql);
    if (r == 0 && (access(path, F_OK) == 0 || errno != ENOENT)) {
        r = database_exec_formatted(db, DOING, failure, "ATTACH %Q AS whole", path);
        r = r < 0 ? r : history_format(db, "whole", failure);
        if (r > 0)
            r = fill_page(db, uid, request, page, failure);
    }
    if (r < 0)
        return r;
    sqlite3_int64 bytes = 0;
    page->database.data = sqlite3_serialize(db, "main", &bytes, 0);
    page->database.len = (size_t)bytes;
    return page->database.data ? 0 : fail(failure, -ENOMEM, "out of memory");
}

void history_page_clear(Gpud__HistoryPage *page) {
    sqlite3_free(page->database.data);
    gpud__history_page__init(page);
}
