/* What makes a session a flight recorder: its worker drops what is old, and looks out for ranges
 * that overrun. While a job launches nothing, its last launches do not grow old, so that a hang
 * keeps what led up to it. */
#pragma once

#include "rule.h"
#include "trace.h"

/* For at most this long, though. */
#define RING_STILL_NS (3600 * NS_PER_S)

struct ring {
    int64_t keep_ns; /* 0 for a session that keeps everything */
    int64_t stall_ns;
    int64_t overrun_ns; /* 0 for no limit */
    char overrun_range[RULE_TEXT_BYTES];

    /* The rest starts zeroed. Times are monotonic. */
    _Atomic int64_t overran_ns;  /* when a range last passed the limit; for any thread */
    _Atomic bool is_overrunning; /* one that has is still open; likewise */
    uint64_t launches;
    uint64_t events;
    int64_t active_ns;
    int64_t cut_ns;
    int64_t look_at_ns;
};

/* Right after a commit of all that the pools had at `read_ns`, or of only a part if that is 0. */
int ring_advance(struct ring *ring, struct trace *trace, int64_t read_ns, struct failure *failure);
