/* The daemon's side of a pool (pool.h). The peer can change that memory at any moment, so each
 * value is copied before it is checked, and the worst that garbage does is make garbage records.
 * Only the headings are mapped. Records are read through the descriptor, so that the daemon's
 * memory does not grow with a backlog, and a page that the peer never wrote is not made at our
 * cost. A reader belongs to one thread. */
#pragma once

#include "allowance.h"
#include "pool.h"

struct pool_reader;

#define POOL_NAMES_BYTES (NAME_SLOTS * sizeof(uint32_t))

/* What the reader's user keeps for each writer. It goes when the writer ends. */
struct pool_stream {
    uint32_t tid;
    uint32_t *names; /* NAME_SLOTS of them, or NULL if the allowance had no room */
};

/* `records` is a private copy. A stream's records come in the order in which they were written. */
typedef void pool_consumer(void *context, struct pool_stream *stream, const union record *records,
                           uint32_t count);

/* Takes over the descriptor if it succeeds. What is kept for the pool's writers is charged to the
 * allowance, which must outlive the reader. Fails with -EPROTONOSUPPORT for a layout that this
 * release does not know, and with -EBADMSG for what is not a sealed pool. */
int pool_reader_new(int *fd, struct allowance *allowance, struct pool_reader **reader);
void pool_reader_free(struct pool_reader *reader);

/* Hands over what has been published, the oldest chunks first, and returns how many cells that was.
 * It stops at the first chunk's end after `most` cells: fewer means that there was no more. */
size_t pool_reader_drain(struct pool_reader *reader, size_t most, pool_consumer *consume,
                         void *context);
/* Lets writers reuse the chunks that were read to their end. Call it once their rows are safe. */
void pool_reader_recycle(struct pool_reader *reader);
/* Whether the last drain passed over chunks: normal while writers run, damage once they stopped. */
bool pool_reader_left_some(const struct pool_reader *reader);

/* The header, for its counters and flags. */
const struct pool *pool_reader_header(const struct pool_reader *reader);
