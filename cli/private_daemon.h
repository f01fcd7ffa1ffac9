/* The daemon that `gpuctl run` and Python's gpud.profile start when none answers. It has a socket
 * of its own, keeps its sessions in the user's state directory, and ends with gpuctl. */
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

/* `gpuctl --private-daemon [STATE_DIR]`, which returns at once and leaves a keeper that is not the
 * caller's child. That prints its PID and the socket, each ended by a NUL, and keeps the daemon
 * until standard input ends. If none starts, it prints no socket. Returns the exit status. */
int private_daemon_keep(const char *state_dir);
