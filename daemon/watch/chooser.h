/* Which rule a process falls under: none if any that matches ignores it, and else the last that
 * matches. That is found out once, and again when its user's rules have changed. For the
 * control loop. */
#pragma once

#include "control/accounts.h"
#include "rules.h"

/* It starts zeroed. */
struct choice {
    uint64_t generation;
    uint64_t fingerprint;
    char rule[RULE_NAME_BYTES];
    char *command; /* as it first was, since a process may give itself another title */
    struct matcher *matcher;
};

/* Returns one of `rules`, or NULL. A command line is matched on a thread of its own, and until a
 * later call has that, the choice is the one from before. */
const struct owned_rule *choose(struct choice *choice, pid_t pid, struct account *owner);
void choice_clear(struct choice *choice);
