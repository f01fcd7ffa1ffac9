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
    uint64_t connections;
    int64_t logged_until_ns;
    int64_t served_ns;   /* turns.c's */
    int running_errands; /* these two are errands.c's */
    STAILQ_HEAD(, errand) errands;
    _Atomic int matchers; /* watch/chooser.c's */
};

struct account *accounts_find(const struct daemon *daemon, uid_t uid);
/* Whether a line may be logged about the user's doings: 100 at once, and then one a second. */
bool accounts_may_log(struct account *account);
