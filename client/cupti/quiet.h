/* Whether threads that are outside CUDA will stay there for the next few milliseconds, as far as
 * /proc shows. */
#pragma once

#include "base.h"

/* PyTorch's backward threads never come to the gate with the thread that calls backward(), which
 * waits for them. But asleep without a timeout, they can be woken only by such a caller: a CUDA
 * thread, and so one that the gate holds. */
bool quiet_is_sleeping_autograd_worker(pid_t tid);

enum thread_role {
    THREAD_HELD,
    THREAD_USES_CUDA,
    THREAD_OTHER
};

#define QUIET_UNKNOWN (-1)
#define QUIET_TOO_LATE (-2)

/* Returns 0 if every thread is held, or sleeps until another of them wakes it, so that none will.
 * The driver's threads need only be asleep, and one that does not use CUDA may have a timeout of a
 * second or more. Otherwise it returns a thread that is not so, QUIET_UNKNOWN if it cannot tell
 * which, or QUIET_TOO_LATE if there are too many to see by the deadline. For one thread at a time.
 */
pid_t quiet_find_restless(enum thread_role (*role_of)(pid_t tid), int64_t deadline_ns);

/* For a thread that sleeps until a time that is near, how near. Otherwise 0. */
int64_t quiet_wakes_in_ns(pid_t tid);

void quiet_thread_name(pid_t tid, char *name, size_t size);
