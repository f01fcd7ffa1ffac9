/* Copies a stretch of a flight recorder's store, live or sealed, into a session of its own. This
 * blocks. */
#pragma once

#include "catalogue.h"

#define SNAPSHOT_REASON_BYTES 256
#define SNAPSHOT_CRASHES_BYTES 256

/* Times count from the recorder's start. */
struct snapshot_order {
    uint64_t recorder;
    Gpud__Origin origin; /* a snapshot, or a window */
    int64_t until;
    int64_t delivered; /* all from before then is in its store */
    /* A window is this long. A snapshot starts this long before the last launch. */
    int64_t length_ns;
    int64_t watched_from_epoch_ns;
    char reason[SNAPSHOT_REASON_BYTES];
    /* Or else the processes whose end may be a crash, as in ",3,4,". */
    char crashes[SNAPSHOT_CRASHES_BYTES];
    /* Or else it is made only if a process that lives has a launch that is stuck for this long. */
    int64_t stuck_for_ns;
};

/* Lists the new session in `made`, unless there was no crash or hang after all. */
int snapshot_take(const char *directory, const struct snapshot_order *order,
                  Gpud__SessionList *made, struct failure *failure);
