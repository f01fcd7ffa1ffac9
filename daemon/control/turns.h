/* Shares the control loop's time among the connections that have something to be read.
 *
 * Each time round, the loop reads for a few milliseconds: first for the user who has had least of
 * its time, and of theirs, first from those whose turns are short. The rest are still readable the
 * next time. So however many peers flood, a quiet one waits for about one frame of theirs. */
#pragma once

#include "connection.h"

void turns_start(uv_loop_t *loop);
/* Has the connection read, or not, before the loop next waits. */
void turns_request(struct connection *connection);
