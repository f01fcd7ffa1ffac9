/* The SQLite schema of Nsight Systems, as far as its CUDA and NVTX reports read it. nsys_tables.sql
 * has pairs of statements: one makes a table in the export, and the next is the query of the trace
 * that fills it. */
#include "export.h"

#include "study/inserter.h"

#define DOING "cannot write the export"
#define CREATE "CREATE TABLE "

extern const char nsys_tables_sql[], nsys_names_sql[];

/* A statement ends at a semicolon at the end of a line. Returns a copy, and moves `text` on. */
static char *next_statement(const char **text) {
    const char *end = strstr(*text, ";\n");
    char *statement = end ? must(strndup(*text, (size_t)(end - *text))) : NULL;
    *text = end ? end + 2 : *text;
    return statement;
}

static int fill_table(const struct export *export, sqlite3 *db, const char *create,
                      const char *select) {
    char table[64];
    const char *name = strstr(create, CREATE) + strlen(CREATE);
    snprintf(table, sizeof(table), "%.*s", (int)strcspn(name, " "), name);
    int r = database_exec(db, create, DOING, export->failure);
    if (r < 0)
        return r;
    AUTO_SQL char *sql = must(sqlite3_mprintf("%s%s", nsys_names_sql, select));
    struct inserter inserter;
    inserter_open(&inserter, db, table);
    r = study_query(export->study, sql, &inserter.sink, export->failure);
    return inserter_close(&inserter, r, export->failure);
}

int export_nsys(const struct export *export) {
    AUTO_CLOSE int fd = -1;
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    int r = scratch_open(&db, &fd, export->failure);
    for (const char *text = nsys_tables_sql; r == 0;) {
        AUTO_FREE char *create = next_statement(&text);
        AUTO_FREE char *select = next_statement(&text);
        if (!select)
            break;
        r = fill_table(export, db, create, select);
    }
    if (r == 0)
        r = database_exec(db, "COMMIT", DOING, export->failure);
    char block[1 << 16];
    for (ssize_t got = 1; r == 0 && got && !ferror(export->out);) {
        got = read(fd, block, sizeof(block));
        if (got < 0)
            return fail(export->failure, negative_errno(), DOING ": %m");
        fwrite(block, 1, (size_t)got, export->out);
    }
    return r;
}
