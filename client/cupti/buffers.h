/* The buffers that CUPTI fills with activity records, and getting them back.
 *
 * A plain flush returns a buffer only once all work in it has ended, so a finished kernel waits for
 * its neighbours. Buffers are therefore sized to each thread's rate: small while it launches
 * seldom, large while it launches often.
 *
 * Call the functions that reach CUPTI under the collector's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool buffers_register(void);
/* At the start of a session. */
void buffers_begin(void);

void buffers_flush(void);
/* Gets back every buffer. Work that is still running is counted as lost, and never reported. */
void buffers_force(void);
/* After CUPTI has ended: what it still holds will not come back. */
void buffers_abandon(void);

/* When the oldest buffer that CUPTI holds was handed to it, or 0 if it holds none. */
int64_t buffers_held_since_ns(void);
