/* SQLite's bare append rate: rows of six integers, 64 to a statement, into a table with no index.
 *
 *   sqlite_append FILE ROWS   prints rows a second */
#include "database.h"

#define COLUMNS 6
#define ROWS_PER_STATEMENT 64
#define STATEMENTS_PER_COMMIT 4096

static int append(sqlite3 *db, int64_t rows) {
    sqlite3_str *text = sqlite3_str_new(db);
    for (int row = 0; row < ROWS_PER_STATEMENT; row++)
        sqlite3_str_appendf(text, "%s(?,?,?,?,?,?)", row ? "," : "INSERT INTO t VALUES ");
    AUTO_FINALIZE sqlite3_stmt *insert = NULL;
    int code = sqlite3_prepare_v2(db, sqlite3_str_value(text), -1, &insert, NULL);
    sqlite3_free(sqlite3_str_finish(text));

    for (int64_t row = 0, statements = 1; row < rows && code == SQLITE_OK; statements++) {
        for (int place = 0; place < COLUMNS * ROWS_PER_STATEMENT; row++) {
            const int64_t values[COLUMNS] = {row * 20000, row % 30000, 1, row * 9, row % 800, 7};
            for (int column = 0; column < COLUMNS; column++)
                sqlite3_bind_int64(insert, ++place, values[column]);
        }
        sqlite3_step(insert);
        code = sqlite3_reset(insert);
        if (statements % STATEMENTS_PER_COMMIT == 0 && code == SQLITE_OK)
            code = sqlite3_exec(db, "COMMIT; BEGIN", NULL, NULL, NULL);
    }
    return code == SQLITE_OK ? sqlite3_exec(db, "COMMIT", NULL, NULL, NULL) : code;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    int64_t rows = strtoll(argv[2], NULL, 10);
    int64_t start_ns = monotonic_ns();
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    if (sqlite3_open_v2(argv[1], &db,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL) ||
        sqlite3_exec(db,
                     "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                     "CREATE TABLE t (a INT, b INT, c INT, d INT, e INT, f INT); BEGIN",
                     NULL, NULL, NULL) ||
        append(db, rows)) {
        fprintf(stderr, "%s\n", sqlite3_errmsg(db));
        return 1;
    }
    printf("%f\n", (double)rows * NS_PER_S / (double)(monotonic_ns() - start_ns));
    return 0;
}
