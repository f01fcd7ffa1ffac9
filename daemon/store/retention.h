/* Keeps a state directory within its limits, by deleting finished sessions, each user's oldest
 * first. */
#pragma once

#include "catalogue.h"

struct retention {
    uint64_t total_bytes;
    uint64_t user_bytes;
    uint64_t max_age_ms;
};

/* Sessions that are recording count towards the sizes but are never deleted. A user's latest
 * session is kept for a minute after its end, so that it can be read. Blocks; returns how many
 * sessions it deleted. */
int retention_apply(const char *directory, const struct retention *limits, int64_t now_epoch_ns,
                    struct failure *failure);
/* The same for the sessions of a list. retention_apply leaves out the windows of watch. */
int retention_apply_to(const char *directory, Gpud__SessionList *list,
                       const struct retention *limits, int64_t now_epoch_ns,
                       struct failure *failure);
