/* Greets each peer, and takes its messages to the module that handles them. */
#pragma once

#include "connection.h"

/* A handler that keeps the message or the descriptor clears the caller's variable. */
void router_on_message(struct connection *connection, Gpud__Message **message, int *passed_fd);
void router_on_rejection(struct connection *connection, int error, const char *why);
void router_on_close(struct connection *connection);
