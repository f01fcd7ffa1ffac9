/* Shows SQLite an array of cells as the table `rows`, with columns c0, c1, …, so that one
 * `INSERT … SELECT` appends them all. That takes a third less time than binding them to VALUES. */
#pragma once

#include "reader.h"

#define ROWS_MAX_COLUMNS 13

struct rows {
    const struct cell *cells;
    size_t columns;
    size_t count;
};

/* Each statement reads `rows` as it is then; it must outlive the connection's last one. Returns
 * SQLite's code. */
int rows_register(sqlite3 *db, const struct rows *rows);
