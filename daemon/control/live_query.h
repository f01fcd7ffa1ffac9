/* Starts and ends the children that run SQL on live stores (store/query_child.h). */
#pragma once

#include "connection.h"

/* Answers the connection with Opened and a channel to a new child, or with an error. */
void live_query_begin(struct connection *connection, uint64_t session_id);
/* Kills the session's children, so that its store can be sealed. */
void live_queries_end(uint64_t session_id);
