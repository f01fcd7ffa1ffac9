/* What each user has of the daemon's time and memory, so that none can take the others' share.
 * An account lasts as long as the daemon. */
#pragma once

#include "allowance.h"
#include "daemon.h"

#include <sys/queue.h>

struct account {
    LIST_ENTRY(account) link;
    uid_t uid;
    struct allowance memory;
    int64_t served_ns; /* these two are turns.c's */
    int64_t leading_connection_ns;
    int running_lookups; /* these two are lookups.c's */
    STAILQ_HEAD(, lookup) lookups;
};

struct account *accounts_find(const struct daemon *daemon, uid_t uid);
