/* Processes whose latest session nobody has stopped. If that session has ended by itself, with its
 * duration or with the process, `stop PID` still finds it here. The oldest entries are overwritten.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct unclaimed {
    uint32_t pid;
    uid_t uid; /* the session's owner */
    uint64_t session;
};

/* Replaces what was known of that PID. */
void unclaimed_add(struct unclaimed entry);
/* Returns NULL for a PID that has no entry. */
const struct unclaimed *unclaimed_find(uint32_t pid);
void unclaimed_forget(uint64_t session);
