/* Ranges, marks and counters that a client sent over the socket instead of through a pool. */
#pragma once

#include "trace.h"

/* What is kept for a process between its batches. It starts zeroed. */
struct batch_state {
    uint64_t unnamed_ranges;
    struct name_warnings warnings;
};

void batch_store(struct trace *trace, uint32_t process, struct batch_state *state,
                 const Gpud__RangeBatch *batch);

/* What a batch holds, for when it has to be dropped. */
struct batch_counts {
    int64_t ranges;
    int64_t marks;
    int64_t counters;
};

struct batch_counts batch_count(const Gpud__RangeBatch *batch);
void batch_lose(struct trace *trace, uint32_t process, struct batch_counts counts,
                enum loss_reason reason);
