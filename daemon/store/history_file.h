/* A state directory's history.db (history.sql), and reading it a page at a time, so that neither
 * the daemon's memory nor its disk is a reader's to fill. These calls block, on any thread. */
#pragma once

#include "catalogue.h"

#define HISTORY_FORMAT 1
#define HISTORY_BUSY_MS 20000

extern const char history_sql[];

void history_path(const char *directory, char path[PATH_MAX]);
/* Of the history that `db` has as `schema`: 0 if it is empty, and a failure if it is too new. */
int history_format(sqlite3 *db, const char *schema, struct failure *failure);

/* Of `uid`'s summaries, or of ANY_USER's. A missing history is an empty one. */
int history_read_page(const char *directory, uid_t uid, const Gpud__HistoryRequest *request,
                      Gpud__HistoryPage *page, struct failure *failure);
void history_page_clear(Gpud__HistoryPage *page);
