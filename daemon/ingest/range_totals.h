/* Keeps raw_range_totals: how many ranges each name has, how long they were open, and how much GPU
 * work was launched in them. The totals agree with the rows at every commit, unless a client uses
 * an id twice.
 *
 * This is the one place where ingest follows work to its launch, and that to its range. Recent ones
 * are in fixed tables, and others are read back from the store. Work whose launch or range has not
 * come by the commit counts as of an unknown range, and waits in raw_unmatched in case it does.
 * Only a range's parent has to come before it, as it does from one thread.
 *
 * Ids are rowids, and times are the store's. Each call follows the appending of its row. */
#pragma once

#include "record.h"
#include "writer.h"

struct range_totals;

/* Returns NULL without memory; free() frees it. */
struct range_totals *range_totals_new(struct writer *writer);

/* For each interned text, since one text can have several ids. */
void range_totals_note_name(struct range_totals *totals, int64_t id, uint64_t hash);

/* `name` and `parent` may be 0. The parent is its number in the process. */
void range_totals_begin(struct range_totals *totals, int64_t id, int64_t name, int64_t parent,
                        int64_t start);
void range_totals_end(struct range_totals *totals, int64_t id, int64_t end);
/* `range` is its number in the process, or 0. */
void range_totals_launch(struct range_totals *totals, int64_t id, int64_t range,
                         enum attribution attribution);
void range_totals_work(struct range_totals *totals, int64_t launch_id, int64_t duration_ns);

/* Before each commit. */
void range_totals_flush(struct range_totals *totals);
