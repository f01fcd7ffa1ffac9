/* The library's own thread, and its connection to the daemon. The thread blocks all signals, obeys
 * Start and Stop, drives the session's periodic work, and finds a daemon that comes later or comes
 * back. A lost connection ends the session. */
#pragma once

#include "endpoint.h"

/* Joins the session in the environment, if there is one, without waiting for a reply; sets the
 * client's mode; and starts the thread. */
void daemon_link_start(void);
/* Gives the thread a connected socket, to use in place of any other unless a session is on. */
void daemon_link_hand(int fd);
/* Returns 0 once the thread has greeted the daemon at `socket_path`, or for NULL the usual one.
 * When that hangs up, it goes back to the usual one. Fails as endpoint_connect does, or with -EXDEV
 * if the daemon is in another PID namespace, -EALREADY in another daemon's session, or -ETIMEDOUT.
 */
int daemon_link_move(const char *socket_path);
/* Makes the thread look for a daemon now, if it has none. */
void daemon_link_hurry(void);
/* Valid after daemon_link_start. */
const struct endpoint *daemon_link_endpoint(void);
/* For a wait that may be on the link's own thread, which then cannot see the daemon go. On other
 * threads it is false. */
bool daemon_link_finds_hang_up(void);
void daemon_link_after_fork(void);
