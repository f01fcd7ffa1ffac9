/* Which processes a caller may name. A failure's text goes on from "process N". */
#pragma once

#include "connection.h"
#include "failure.h"

#define MAX_PIDS 1024

/* Whether the caller's PIDs are ours, and not too many. If not, the request has been answered. */
bool access_takes_pids(struct connection *connection, size_t count);
/* Holds a process that is the caller's own, or any for an administrator. */
int access_hold(const struct peer *caller, uint32_t pid, struct process_ref *process,
                struct failure *failure);
/* Fails if a session has a claim on it. */
int access_check_free(const struct peer *caller, pid_t pid, struct failure *failure);
