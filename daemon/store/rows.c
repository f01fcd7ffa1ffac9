#include "rows.h"

struct rows_table {
    sqlite3_vtab base;
    const struct rows *rows;
};

struct rows_cursor {
    sqlite3_vtab_cursor base;
    const struct cell *row;
    const struct cell *end;
    size_t columns;
};

static int on_connect(sqlite3 *db, void *rows, int argc, const char *const *argv,
                      sqlite3_vtab **made, char **error) {
    int code =
        sqlite3_declare_vtab(db, "CREATE TABLE x(c0,c1,c2,c3,c4,c5,c6,c7,c8,c9,c10,c11,c12)");
    struct rows_table *table = code == SQLITE_OK ? calloc(1, sizeof(*table)) : NULL;
    if (!table)
        return code == SQLITE_OK ? SQLITE_NOMEM : code;
    table->rows = rows;
    *made = &table->base;
    return SQLITE_OK;
}

static int on_disconnect(sqlite3_vtab *table) {
    free(table);
    return SQLITE_OK;
}

static int on_best_index(sqlite3_vtab *table, sqlite3_index_info *plan) {
    return SQLITE_OK;
}

static int on_open(sqlite3_vtab *table, sqlite3_vtab_cursor **made) {
    struct rows_cursor *cursor = calloc(1, sizeof(*cursor));
    if (!cursor)
        return SQLITE_NOMEM;
    *made = &cursor->base;
    return SQLITE_OK;
}

static int on_close(sqlite3_vtab_cursor *cursor) {
    free(cursor);
    return SQLITE_OK;
}

static int on_filter(sqlite3_vtab_cursor *base, int plan, const char *plan_text, int argc,
                     sqlite3_value **argv) {
    struct rows_cursor *cursor = (struct rows_cursor *)base;
    const struct rows *rows = ((struct rows_table *)base->pVtab)->rows;
    cursor->row = rows->cells;
    cursor->end = rows->cells + rows->count * rows->columns;
    cursor->columns = rows->columns;
    return SQLITE_OK;
}

static int on_next(sqlite3_vtab_cursor *base) {
    struct rows_cursor *cursor = (struct rows_cursor *)base;
    cursor->row += cursor->columns;
    return SQLITE_OK;
}

static int on_eof(sqlite3_vtab_cursor *base) {
    const struct rows_cursor *cursor = (struct rows_cursor *)base;
    return cursor->row == cursor->end;
}

/* A column that is given no result is NULL. */
static int on_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column) {
    const struct cell *cell = &((struct rows_cursor *)base)->row[column];
    if (cell->type == CELL_INTEGER)
        sqlite3_result_int64(result, cell->integer);
    else if (cell->type == CELL_REAL)
        sqlite3_result_double(result, cell->real);
    else if (cell->type == CELL_TEXT)
        sqlite3_result_text(result, cell->bytes, (int)cell->length, SQLITE_STATIC);
    return SQLITE_OK;
}

int rows_register(sqlite3 *db, const struct rows *rows) {
    /* With no xCreate, the table exists by the module's name, and leaves nothing in the schema. */
    static const sqlite3_module module = {.xConnect = on_connect,
                                          .xBestIndex = on_best_index,
                                          .xDisconnect = on_disconnect,
                                          .xOpen = on_open,
                                          .xClose = on_close,
                                          .xFilter = on_filter,
                                          .xNext = on_next,
                                          .xEof = on_eof,
                                          .xColumn = on_column};
    return sqlite3_create_module(db, "rows", &module, (void *)rows);
}
