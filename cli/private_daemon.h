/* The daemon that `gpuctl run` starts for itself when none answers. It has a socket of its own,
 * keeps its sessions in the user's state directory, and ends with gpuctl. */
#pragma once

#include "daemon_link.h"

struct private_daemon {
    pid_t pid; /* 0 if none was started */
    char directory[64];
    char socket[96];
};

/* Starts it, again if it has died, and connects. `state_dir` may be NULL for the usual one. */
int private_daemon_start(struct private_daemon *daemon, const char *state_dir,
                         struct daemon_link *link, struct failure *failure);
/* Waits for it to end, and removes its socket. */
void private_daemon_stop(struct private_daemon *daemon);
