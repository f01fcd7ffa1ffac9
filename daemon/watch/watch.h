/* Always-on profiling (docs/watch.md): gives each connected process to the job of its rule, and
 * keeps the jobs and their flight recorders going. With no rule it does nothing, and has no timer
 * running. */
#pragma once

#include "control/connection.h"

/* Since the daemon's start. */
extern struct watch_statistics {
    uint64_t windows;
    uint64_t skipped_windows;
    uint64_t snapshots;
    uint64_t failed_saves;
    uint64_t held_triggers;
} watch_statistics;

/* Before the loop runs: it reads the stored rules. */
void watch_start(struct daemon *daemon);
/* Has it look at the processes and the rules, once the current message has been handled. */
void watch_soon(void);
/* The same at once. */
void watch_catch_up(void);
void watch_on_close(struct connection *connection);
/* The name of the rule by which a process is watched, or "". */
const char *watch_rule_of(const struct connection *connection);
