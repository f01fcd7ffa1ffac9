/* `--when-full wait`: threads wait for room in the pool, where they would otherwise drop a record.
 *
 * They wait for as long as the daemon keeps making room. Once it has made none for five seconds, or
 * is gone, all of them drop and count again, until it next does. */
#pragma once

#include "pool.h"

/* For the thread that runs sessions. The end gives those who are waiting up to `patience_ns`. */
void backpressure_begin(bool wait_when_full);
void backpressure_end(int64_t patience_ns);

/* For a thread that found the pool full. Returns whether the writer has a new chunk. */
bool backpressure_wait_for_room(struct pool_writer *writer);
/* For a thread that has launched work. A graph launch is one record here and hundreds in CUPTI's
 * buffers, which would pile up without bound unless launches wait while anyone else does. */
void backpressure_hold_launcher(void);
