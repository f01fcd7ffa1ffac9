/* Where each GPU's time went, from its first work to its last. Every moment has one cause. A gap is
 * a time with no work of any traced process, and belongs to the work that ends it. */
#pragma once

#include "steps.h"

enum cause {
    CAUSE_BUSY,
    CAUSE_LAUNCH,
    CAUSE_HOST,
    CAUSE_THROTTLED,
    CAUSE_WAITING,
    CAUSE_SYNC,
    CAUSE_BLOCKING_COPY,
    CAUSE_BLOCKING_MEMSET,
    CAUSE_PAGEABLE_COPY,
    CAUSE_TINY_COPY,
    CAUSE_ALLOCATION,
    CAUSE_SMALL_GRID,
    CAUSE_QUEUED,
    CAUSE_TURNAROUND,
    CAUSE_GRAPH_LAUNCH,
    CAUSE_UNRECORDED,
    CAUSE_UNKNOWN,
    CAUSE_COUNT
};

extern const char *const cause_names[CAUSE_COUNT];

/* Gaps from this length up are kept one by one. It is also the longest time between two calls that
 * still counts as the cost of launching. */
#define LONG_GAP_NS (250 * NS_PER_US)

struct gap {
    struct interval time;
    uint32_t work;
    uint32_t thread;
    uint32_t range;
    uint32_t call_name;
    int32_t device;
    enum cause cause;
    bool steady;
    int64_t graph_launch_ns; /* the part that has that cause instead */
                             /* Estimates, for the part of the gap that was sampled. */
    int64_t sampled_ns, cpu_ns, runnable_ns, throttled_ns;
};

static inline enum cause gap_main_cause(const struct gap *gap) {
    return 2 * gap->graph_launch_ns > gap->time.end - gap->time.start ? CAUSE_GRAPH_LAUNCH
                                                                      : gap->cause;
}

/* A sum over stretches of time that have the first six members in common. */
struct share {
    int32_t device;
    enum cause cause;
    bool idle;
    bool steady;
    uint32_t range_name;
    uint32_t name; /* of a call, or of work */
    int64_t count, total_ns, bytes;
    int64_t longest_ns, longest_start;
    int64_t sampled_ns, cpu_ns, runnable_ns, throttled_ns;
};

struct idle {
    struct keyed shares;
    size_t gap_count;
    struct gap *gaps; /* the long ones, by device and time; with no element for "none" */
};

/* Adds each step's idle time to it. */
struct idle *idle_explain(const struct timeline *timeline, struct steps *steps);
void idle_free(struct idle *idle);

/* For idle.c, on one device's long gaps. The first, in gap_cpu.c, sets their estimates. The second,
 * in gap_waits.c, then decides which of CAUSE_HOST are waits for requests, and which throttled. */
void gaps_estimate_cpu(const struct timeline *timeline, struct gap *gaps, size_t count);
void gaps_tell_waits(const struct timeline *timeline, const struct steps *steps, struct gap *gaps,
                     size_t count);
