/* Which rule a process falls under: none if any that matches ignores it, and else the last that
 * matches. That is found out once, and again when the rules have changed. */
#pragma once

#include "control/accounts.h"
#include "rules.h"

/* It starts zeroed. */
struct choice {
    uint64_t generation;
    char rule[RULE_NAME_BYTES];
    struct command_reader *reader;
};

/* Returns the rule, or NULL. A command line is read on a thread of its own, and until a later call
 * has that, the choice is the one from before. */
const struct owned_rule *choose(struct choice *choice, pid_t pid, struct account *owner);
void choice_clear(struct choice *choice);
