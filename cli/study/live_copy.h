/* A private copy of a session that is still recording, as it was at one moment. Only the daemon can
 * open a live store, and analysis needs a database of its own. */
#pragma once

#include "trace.h"

/* Returns a descriptor of the copy. */
int live_copy_take(struct trace *trace, struct failure *failure);
