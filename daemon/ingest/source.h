/* One process image's pool, read into a trace. It belongs to the session's ingest thread. */
#pragma once

#include "allowance.h"
#include "trace.h"

struct source;

enum departure {
    DEPARTURE_STOPPED, /* it confirmed that all is in the pool */
    DEPARTURE_GONE,    /* it ended, called exec, or lost its connection */
    DEPARTURE_UNRESPONSIVE,
    DEPARTURE_FAILED /* it could not record, or broke the protocol */
};

/* Takes over the descriptor, or fails, as pool_reader_new does. */
int source_new(struct trace *trace, uint32_t process, int *pool_fd, struct allowance *allowance,
               struct source **source);
void source_free(struct source *source);
/* From then on, reads also store the CPU time of its threads. */
void source_watch_cpu(struct source *source, pid_t pid);

/* A read stops after about this many cells, so that processes take turns. */
#define SOURCE_TURN_CELLS 16384

/* Appends rows for what is new, losses included. Returns how many cells it read. */
size_t source_read(struct source *source);
/* All from before this is in the pool: since then CUPTI has held records. INT64_MAX if it holds
 * none. */
int64_t source_delivered_until_ns(const struct source *source);
/* Once those rows are committed. */
void source_recycle(struct source *source);
/* The last read, which also says what the process took with it. Returns its exit code, or -1. */
int source_finish(struct source *source, enum departure departure, int64_t time_ns);
