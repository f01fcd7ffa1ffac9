/* Keeps the state directory within its limits: deletes old sessions, seals abandoned ones, and
 * stops the largest live session when the live ones alone are over a limit that they share. */
#pragma once

#include "daemon.h"

void housekeeping_start(struct daemon *daemon);
/* After a session has ended. */
void housekeeping_soon(void);
/* The same, for a window of watch that has been sealed. */
void housekeeping_on_window(void);
void housekeeping_stop(void);
