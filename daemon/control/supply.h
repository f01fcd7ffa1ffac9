/* Gives the node's CUPTI to a process that was attached to and has none, as in a container. */
#pragma once

#include "connection.h"

/* `path` is left empty if there is none. It can block. */
bool supply_find(const struct config *config, int major, char path[PATH_MAX]);
void supply_on_request(struct connection *connection, const Gpud__CuptiRequest *request);
