/* Moves a live store's log into the store on a thread of its own, so that ingest seldom waits for
 * the disk.
 *
 * SQLite starts the log again only when all of it has been moved, which that thread never achieves
 * beside a busy writer. So when the log is long, the writer moves the last of it itself. */
#pragma once

#include "database.h"

struct checkpointer;

/* Takes the place of the automatic checkpoints of `db`, whose thread makes all these calls. The log
 * is started again at about `restart_bytes`, and at twice that the writer waits for it. Returns
 * NULL without memory. */
struct checkpointer *checkpointer_new(sqlite3 *db, uint64_t restart_bytes);
/* Before the store is sealed. */
void checkpointer_free(struct checkpointer *checkpointer);

/* For a log that readers held up: moves it if they have gone, and it then counts as empty. */
void checkpointer_catch_up(struct checkpointer *checkpointer);
uint64_t checkpointer_log_bytes(const struct checkpointer *checkpointer);
