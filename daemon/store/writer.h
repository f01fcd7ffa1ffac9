/* Appends rows to a session's store (schema.sql), many to a statement.
 *
 * A writer belongs to one thread. Appending cannot fail: the first failure is remembered, all
 * later work is skipped, and writer_commit reports it. */
#pragma once

#include "catalogue.h"
#include "reader.h"

struct writer;

/* Rows have the columns of the table of the same name, in order. */
enum table {
    TABLE_STRINGS,
    TABLE_PROCESSES,
    TABLE_PROCESS_ENDS,
    TABLE_LABELS,
    TABLE_DEVICES,
    TABLE_CLOCKS,
    TABLE_RANGES,
    TABLE_MARKS,
    TABLE_COUNTERS,
    TABLE_LAUNCHES,
    TABLE_CALLS,
    TABLE_LANES,
    TABLE_FUNCTIONS,
    TABLE_SHAPES,
    TABLE_KERNELS,
    TABLE_MEMCPYS,
    TABLE_MEMSETS,
    TABLE_ALLOCATIONS,
    TABLE_LOSSES,
    TABLE_DIAGNOSTICS,
    TABLE_COUNT
};

/* Creates the store of a session that has just been listed. */
int writer_new(const char *directory, const Gpud__SessionInfo *session, struct writer **writer,
               struct failure *failure);
/* Frees the writer, drops what was not committed, and returns its connection for seal_store. */
sqlite3 *writer_finish(struct writer *writer);

/* Texts are copied. */
void writer_append(struct writer *writer, enum table table, const struct cell *row, size_t count);

#define WRITER_APPEND(writer, table, ...)                            \
    writer_append(writer, table, (const struct cell[]){__VA_ARGS__}, \
                  ARRAY_SIZE(((const struct cell[]){__VA_ARGS__})))

/* Returns the id of a row with these values, in a table whose first column is an id. Equal rows
 * mostly share one; memory for that is bounded, so not always. */
int64_t writer_intern(struct writer *writer, enum table table, const struct cell *values,
                      size_t count);
/* The id that writer_intern gave these values lately, or 0. They may be fewer than a row has. */
int64_t writer_recall(struct writer *writer, enum table table, const struct cell *key,
                      size_t count);
void writer_remember(struct writer *writer, enum table table, const struct cell *key, size_t count,
                     int64_t id);
/* A copy of a stored string for the caller to free, or NULL. */
char *writer_read_string(struct writer *writer, int64_t id);

/* Returns false if there is no such open range. */
bool writer_end_range(struct writer *writer, int64_t id, int64_t end, struct cell payload);

/* `now` is the time since the session began. */
int writer_commit(struct writer *writer, int64_t now, struct failure *failure);
/* After a failure: drops the failed transaction, so that the writer can try to say what happened.
 */
void writer_recover(struct writer *writer);
/* The store's size as of the last commit. */
uint64_t writer_bytes(const struct writer *writer);
/* About 4 MiB at most, unless readers keep the log from starting again. */
uint64_t writer_log_bytes(const struct writer *writer);
/* How many rows were appended to a table. */
uint64_t writer_count(const struct writer *writer, enum table table);
