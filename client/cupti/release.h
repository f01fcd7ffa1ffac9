/* Giving the application its speed back after a session, which only cuptiFinalize does.
 *
 * The one order known to be safe is: disable nothing; then, inside the exit callback of a launch
 * or a synchronisation, force a flush and finalize. Disabling the kinds first kills the context at
 * the next graph launch. Finalizing also waits for all of the process's GPU work, which may itself
 * be waiting for the host, and it must not meet other threads (gate.h) or a stream capture.
 *
 * So an attempt holds the threads for a bounded time, and finalizes only if the process then
 * comes to rest. Otherwise it lets them go, and the next attempt comes later. CUPTI stays on
 * meanwhile, and a new session reuses it.
 *
 * All but release_is_due, release_count and release_obstacle are called under the collector's lock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `always` is for a release that is not rationed, and leaves the ration as it is. */
void release_request(bool always);
void release_cancel(void);
/* Schedules the attempts. */
void release_tick(void);

/* Whether the exit callback of a launch, or of a synchronisation, should make an attempt. */
bool release_is_due(bool synchronised);
/* Returns whether CUPTI is gone. */
bool release_attempt(void);
unsigned release_count(void);
/* Why CUPTI is still there. */
void release_obstacle(char *text, size_t size);
