/* What `run` and `stop` do with a session that has ended: save it if -o asks, and print its summary
 * on standard error. */
#pragma once

#include "trace.h"

/* Says what went wrong, if anything, and returns the exit status. */
int summary_deliver(struct home *home, const Gpud__SessionInfo *session,
                    const struct arguments *arguments);
