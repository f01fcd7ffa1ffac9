/* The target's threads as they look without being stopped, and which to try first. */
#pragma once

#include "target.h"
#include "waits.h"

struct candidate {
    pid_t tid;
    enum disturbance disturbance;
    bool of_the_driver;
    long filters;   /* how many seccomp filters it has */
    uint64_t place; /* stands for where it sleeps; 0 if it is running */
};

/* The threads that may be stopped, best first, for the caller to free. There may be none. Fails if
 * the state of any thread rules out an attach. */
int threads_rank(const struct target *target, struct candidate **candidates, size_t *count,
                 struct failure *failure);
/* Returns false unless the thread sleeps. `place` may be NULL. */
bool threads_asleep_in(const struct target *target, pid_t tid, struct system_call *call,
                       uint64_t *place);
long threads_filter_count(const char *status);
