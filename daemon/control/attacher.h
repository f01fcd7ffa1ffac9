/* The control loop's side of attaching: it runs a helper for each process, a few at a time, and
 * logs what came of it. The helper is a child of the daemon, or under systemd a service of its own.
 */
#pragma once

#include "connection.h"

struct attach_order {
    struct peer caller;         /* its pidfd is not used */
    struct process_ref process; /* taken over */
    bool examine;
    bool for_watch;
    /* Is called once, never from inside attach_begin. After a code of 0, other than for `examine`,
     * the process is connected; `tid` is then 0 if it needed no attach. */
    void (*done)(void *context, const Gpud__AttachResult *result);
    void *context;
};

/* NULL, or why the configuration lets this caller attach to nothing. */
const char *attach_ban(const struct config *config, const struct peer *caller);
void attach_begin(struct daemon *daemon, const struct attach_order *order);
