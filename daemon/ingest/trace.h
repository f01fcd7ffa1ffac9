/* A session's trace while it is being written: the store's writer, with the conversions that every
 * kind of row needs. It belongs to the session's ingest thread. */
#pragma once

#include "record.h"
#include "writer.h"

struct trace {
    struct writer *writer;
    int64_t start_ns; /* monotonic */
    uint64_t limit_bytes;
    bool full; /* from then on, events are counted as lost */
    bool awaits_profiler_start;
    bool any_joined;
    bool any_unheard; /* a process was asked, and what it did is unknown */
    bool any_cuda;
    bool any_error;
    uint64_t cells_since_commit;
};

#define NO_PROCESS 0

/* The rowid of a process's range or launch. */
static inline int64_t trace_row_id(uint32_t process, uint64_t id) {
    return (int64_t)((uint64_t)(process - 1) << ID_BITS | (id & ID_MASK));
}

/* These two keep a peer's times within what SQL can add up. */
struct cell trace_time(const struct trace *trace, int64_t monotonic_ns);
struct cell trace_duration(const struct trace *trace, int64_t start_ns, int64_t end_ns);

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
void trace_diagnose(struct trace *trace, uint32_t process, enum severity severity, int64_t time_ns,
                    const char *format, ...) PRINTF_LIKE(5, 6);
/* Says why, if the trace has no GPU work or no ranges. */
void trace_explain_gaps(struct trace *trace);

/* Commits, and notices when the store has reached its limit. */
int trace_commit(struct trace *trace, struct failure *failure);
/* Commits if enough has been read since the last time, which bounds the log and the overshoot. */
void trace_note_cells(struct trace *trace, uint64_t cells);
