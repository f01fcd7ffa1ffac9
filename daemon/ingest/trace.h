/* A session's trace while it is being written: the store's writer, with the conversions that every
 * kind of row needs. It belongs to the session's ingest thread. */
#pragma once

#include "busy.h"
#include "memo.h"
#include "range_totals.h"
#include "symbols/namer.h"
#include "tally.h"

struct trace {
    struct writer *writer;
    struct memo *memo;
    struct tally *kernel_totals;
    struct range_totals *range_totals;
    struct busy *busy;
    struct namer *namer;    /* NULL unless the session takes stacks; whoever sets it frees it */
    int64_t start_ns;       /* monotonic */
    int64_t sound_until_ns; /* all from before then has been appended */
    uint64_t limit_bytes;
    bool full; /* from then on, events are counted as lost */
    bool awaits_profiler_start;
    bool inspects; /* only then may it have records of what happens inside kernels */
    bool any_joined;
    bool any_unheard; /* a process was asked, and what it did is unknown */
    bool any_cuda;
    bool any_error;
    uint64_t cells_since_commit;
    uint64_t kernels_committed;
    uint64_t listed_gpus;  /* a bit for each whose index is NVML's */
    _Atomic uint64_t gpus; /* those of them that have had work; for ingest_gpus, on any thread */
};

/* Makes the store. `start_ns` and `limit_bytes` must be set. */
int trace_open(struct trace *trace, const char *directory, const Gpud__SessionInfo *session,
               struct failure *failure);
/* Drops what was not committed, and returns the connection for seal_store. */
sqlite3 *trace_close(struct trace *trace);

#define NO_PROCESS 0
#define MAX_OFFSET_NS (INT64_C(1) << 56)

/* The rowid of a process's range or launch. */
static inline int64_t trace_row_id(uint32_t process, uint64_t id) {
    return (int64_t)((uint64_t)(process - 1) << ID_BITS | (id & ID_MASK));
}

/* The string that a writer has in one of its slots for names. */
static inline struct cell trace_slot(const uint32_t names[NAME_SLOTS], uint16_t slot) {
    return cell_unless(slot < NAME_SLOTS ? names[slot] : 0, 0);
}

/* These two keep a peer's times from overflowing, in a row or with the epoch added. */
static inline struct cell trace_time(const struct trace *trace, int64_t monotonic_ns) {
    return cell_integer(MIN(MAX(monotonic_ns, -MAX_OFFSET_NS), MAX_OFFSET_NS) - trace->start_ns);
}

static inline struct cell trace_duration(const struct trace *trace, int64_t start_ns,
                                         int64_t end_ns) {
    return cell_integer(
        MAX(trace_time(trace, end_ns).integer - trace_time(trace, start_ns).integer, 0));
}

/* Appends a row with the next id and then these values, and remembers that id by `hash`. Equal rows
 * thus mostly share one; memory for that is bounded, so not always. */
#define TRACE_ADD(trace, table, hash, ...)                                 \
    trace_add(trace, table, hash, (struct cell[]){NULL_CELL, __VA_ARGS__}, \
              1 + COUNT_CELLS(__VA_ARGS__))
int64_t trace_add(struct trace *trace, enum table table, uint64_t hash, struct cell *row,
                  size_t count);

/* Interns a text that is known to be valid. */
int64_t trace_intern_valid(struct trace *trace, const char *bytes, size_t length);

/* Interns up to NAME_MAX_BYTES of text as valid UTF-8. Returns its id, and sets `*repaired`, unless
 * that is NULL, if it was not valid. */
int64_t trace_intern(struct trace *trace, const char *bytes, size_t length, bool *repaired);
/* The cell of a string's id: NULL for an empty string. */
struct cell trace_string(struct trace *trace, const char *string);

/* Which warnings a process has had. It starts zeroed. */
struct name_warnings {
    bool truncated;
    bool repaired;
};

void trace_warn_of_names(struct trace *trace, uint32_t process, struct name_warnings *told,
                         bool truncated, bool repaired);

#define UNCOUNTED (-1)

/* `end_ns` may be 0 for "to the session's end". */
void trace_loss(struct trace *trace, uint32_t process, enum loss_kind kind, enum loss_reason reason,
                int64_t count, int64_t start_ns, int64_t end_ns);
void trace_lose_samples(struct trace *trace, enum loss_reason reason, int64_t start_ns,
                        int64_t end_ns);
/* What a process had measured inside kernels, and not yet handed over. */
void trace_lose_inspection(struct trace *trace, uint32_t process, enum loss_reason reason,
                           int64_t time_ns);
void trace_diagnose(struct trace *trace, uint32_t process, enum severity severity, int64_t time_ns,
                    const char *format, ...) PRINTF_LIKE(5, 6);
/* Says why, if the trace has no GPU work or no ranges. */
void trace_explain_gaps(struct trace *trace);

/* Commits, and notices when the store has reached its limit. */
int trace_commit(struct trace *trace, struct failure *failure);
/* Counts what has been read, and returns whether that is enough for a commit. Commits at that pace
 * bound the log, and the overshoot of the size limit. */
bool trace_note_cells(struct trace *trace, uint64_t cells);
/* For where a failure cannot be reported. The writer remembers it for the next trace_commit. */
void trace_commit_quietly(struct trace *trace);
/* After a failed commit: drops all since the last good one, so that the trace can say why. */
void trace_recover(struct trace *trace);
