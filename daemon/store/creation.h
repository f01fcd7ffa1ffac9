/* Makes the empty store of a session that has just been listed: its tables, views and first row. */
#pragma once

#include "catalogue.h"

/* `log_bytes` is the most that the log's file keeps when the log starts again. The connection is
 * for one thread, and the caller's to close whatever the result. */
int creation_make_store(const char *directory, const Gpud__SessionInfo *session, uint64_t log_bytes,
                        sqlite3 **db, struct failure *failure);
