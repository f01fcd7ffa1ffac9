/* The SQL that makes a store. Both texts are for sqlite3_free, and NULL without memory. */
#pragma once

#include <sqlite3.h>

char *schema_statements(void);
/* Makes the parts that a store may lack, and that this one does, as temporary and empty. */
char *schema_stand_ins(sqlite3 *db);
