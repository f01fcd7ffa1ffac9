/* The SQL that makes a store. The texts are for sqlite3_free, and NULL without memory. */
#pragma once

#include <sqlite3.h>

char *schema_statements(void);
/* Makes the parts that a store may lack, and that this one does, as temporary: empty tables, and
 * views that also read the store's own. */
char *schema_stand_ins(sqlite3 *db);
/* The query of such a view, or NULL if `db` has none of that name. */
char *schema_stand_in_query(sqlite3 *db, const char *view);
