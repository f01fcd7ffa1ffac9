/* The SQL functions that gpuctl has beyond SQLite's, documented in docs/sql.md. */
#pragma once

#include <sqlite3.h>

/* Returns SQLite's code. */
int functions_register(sqlite3 *db);
