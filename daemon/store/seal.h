/* Ending a store's life as a log: afterwards it is one self-contained file that nothing changes,
 * and that its owner may read. These calls block. */
#pragma once

#include "catalogue.h"

/* Takes over `db`, the only writing connection, outside any transaction. Writes the session's
 * state and end into it, seals it, and updates the catalogue. `session->note` is not changed. */
int seal_store(const char *directory, const Gpud__SessionInfo *session, sqlite3 *db,
               struct failure *failure);

/* Seals, as interrupted, every session whose daemon has gone. Returns how many there were. */
int seal_abandoned(const char *directory, struct failure *failure);
