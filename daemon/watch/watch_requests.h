/* The requests of `gpuctl watch`, and those for the history. A user is shown the rules that concern
 * them, and their own jobs and summaries. */
#pragma once

#include "control/connection.h"

void watch_requests_begin(struct connection *connection, const Gpud__WatchRequest *request);
void watch_requests_read_history(struct connection *connection,
                                 const Gpud__HistoryRequest *request);
