/* One thread's open ranges. ranges.c works on it; recorder.c holds it with the thread's state. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RANGE_MAX_DEPTH 1024
#define RANGE_MAX_STARTED 16

struct pushed_range {
    const void *domain; /* a pop closes the latest push of the same domain */
    uint64_t id;        /* 0 if it is not in the trace */
    uint64_t within;    /* the handle of the task's range that was in use at its start, or 0 */
    uint32_t depth;
    bool lost; /* as opposed to left out on purpose */
};

struct started_range {
    uint64_t handle;
    uint64_t within;
    uint32_t depth;
};

enum thread_purpose {
    PURPOSE_UNKNOWN,
    PURPOSE_BACKWARD, /* PyTorch's backward pass, for a caller that waits */
    PURPOSE_OTHER
};

struct range_counts {
    uint32_t too_deep;        /* pushes beyond the stack, whose pops are still to come */
    uint32_t guards_too_deep; /* apart, since guards close in any order */
    uint32_t pushed;
    uint32_t started;
    uint64_t next_id; /* ids are taken from the process's counter in blocks */
    uint64_t end_id;
    const uintptr_t *running_task; /* the runtime's, or NULL */
    enum thread_purpose purpose;
    uintptr_t first_token_too_deep;
};

struct range_stack {
    struct range_counts count;
    /* The latest start/end ranges that this thread began. Some may have ended elsewhere. */
    struct started_range started[RANGE_MAX_STARTED];
    struct pushed_range pushed[RANGE_MAX_DEPTH];
};
