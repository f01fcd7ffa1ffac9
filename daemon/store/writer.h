/* Appends rows to a session's store (schema.sql), many to a statement.
 *
 * A writer belongs to one thread. Appending cannot fail: the first failure is remembered, all
 * later work is skipped, and writer_commit reports it. */
#pragma once

#include "catalogue.h"
#include "reader.h"

struct writer;

/* Rows have the columns of the table of the same name, in order. A row of one of the last five is
 * added to the one that has its key. */
enum table {
    TABLE_STRINGS,
    TABLE_PROCESSES,
    TABLE_PROCESS_ENDS,
    TABLE_TRACED,
    TABLE_LABELS,
    TABLE_DEVICES,
    TABLE_CLOCKS,
    TABLE_RANGES,
    TABLE_MARKS,
    TABLE_COUNTERS,
    TABLE_CPU,
    TABLE_SITES,
    TABLE_LAUNCHES,
    TABLE_CALLS,
    TABLE_LANES,
    TABLE_FUNCTIONS,
    TABLE_SHAPES,
    TABLE_KERNELS,
    TABLE_MEMCPYS,
    TABLE_MEMSETS,
    TABLE_ALLOCATIONS,
    TABLE_GRAPHS,
    TABLE_ACTIVITY,
    TABLE_GAUGES,
    TABLE_GPU_MEMORY,
    TABLE_XIDS,
    TABLE_TARGETS,
    TABLE_UNFINISHED,
    TABLE_LOSSES,
    TABLE_DIAGNOSTICS,
    TABLE_BUSY,
    TABLE_LAUNCHED,
    TABLE_METRICS,
    TABLE_CODES,
    TABLE_INSTRUCTIONS,
    TABLE_STALLS,
    TABLE_DEVICE_RANGES,
    TABLE_STACKING,
    TABLE_SITE_STACKS,
    TABLE_FRAMES,
    TABLE_PLACES,
    TABLE_PLACE_LINES,
    TABLE_PC_SAMPLES,
    TABLE_TALLIES,
    TABLE_KERNEL_TOTALS,
    TABLE_RANGE_TOTALS,
    TABLE_UNMATCHED,
    TABLE_COUNT
};

/* Creates the store of a session that has just been listed, and may grow to `limit_bytes`. */
int writer_new(const char *directory, const Gpud__SessionInfo *session, uint64_t limit_bytes,
               struct writer **writer, struct failure *failure);
/* Frees the writer, drops what was not committed, and returns its connection for seal_store. */
sqlite3 *writer_finish(struct writer *writer);

/* Texts are copied. */
void writer_append(struct writer *writer, enum table table, const struct cell *row, size_t count);
/* Returns a row for the caller to fill with anything but texts, before the writer's next call. */
struct cell *writer_next_row(struct writer *writer, enum table table, size_t count);

#define COUNT_CELLS(...) ARRAY_SIZE(((const struct cell[]){__VA_ARGS__}))
#define WRITER_APPEND(writer, table, ...) \
    writer_append(writer, table, (const struct cell[]){__VA_ARGS__}, COUNT_CELLS(__VA_ARGS__))

/* Each gives these columns of the row with an id, and 0 for NULL. */
enum lookup_of_row {
    FIND_LAUNCH,   /* range, attribution */
    FIND_RANGE,    /* name, parent, start */
    FIND_UNMATCHED /* duration */
};

#define FOUND_COLUMNS 3

bool writer_find(struct writer *writer, enum lookup_of_row what, int64_t id,
                 int64_t found[FOUND_COLUMNS]);
/* A copy of a stored string for the caller to free, or NULL. */
char *writer_read_string(struct writer *writer, int64_t id);

/* Returns false if there is no such open range. */
bool writer_end_range(struct writer *writer, int64_t id, int64_t end, struct cell payload);

/* The times count from the session's start, as in raw_session. */
int writer_commit(struct writer *writer, int64_t now, int64_t sound_until, struct failure *failure);
/* After a failure: drops the failed transaction, so that the writer can try to say what happened.
 */
void writer_recover(struct writer *writer);
/* For other statements, right after a commit. */
sqlite3 *writer_database(const struct writer *writer);
uint64_t writer_uncommitted_text_bytes(const struct writer *writer);
/* The store's size as of the last commit. */
uint64_t writer_bytes(const struct writer *writer);
/* Readers have kept the log from starting again, and it has grown to a quarter of the limit. */
bool writer_log_is_too_long(const struct writer *writer);
/* How many rows were appended to a table. */
uint64_t writer_count(const struct writer *writer, enum table table);
