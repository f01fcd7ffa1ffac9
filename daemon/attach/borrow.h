/* Finds a thread at a safe point, and has it start the stub's thread. Threads are stopped one at a
 * time, and each for no longer than it takes to judge it. */
#pragma once

#include "gpud.pb-c.h"
#include "planting.h"

struct loan {
    pid_t tid;
    int64_t since_ns;
    struct planting planting; /* the caller sets its parameters' secret and address */
};

/* After a failure the target is as it was. With `job->examine` it is so in any case. */
int borrow_thread(struct target *target, const Gpud__AttachJob *job, struct loan *loan,
                  struct failure *failure);
/* For a loan that has not led to a thread. Returns whether that was because the borrowed one never
 * returned from its call, in which case the target is as it was again. */
bool borrow_call_off(const struct target *target, const struct loan *loan);
