/* Accepts connections on the daemon's one socket. */
#pragma once

#include "daemon.h"

void listener_start(struct daemon *daemon, int fd);
/* Takes in what is waiting to be accepted, and every greeting that has not been read. A process
 * that was quick to end may have left its whole trace there. */
void listener_catch_up(void);
/* The descriptor stays open. */
void listener_stop(void);
