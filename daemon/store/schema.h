/* The SQL that makes a store's tables and views. */
#pragma once

/* For sqlite3_free. NULL without memory. */
char *schema_statements(void);
