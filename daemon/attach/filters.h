/* Whether the target's seccomp filters allow what the stub, glibc, the library and CUPTI will do.
 *
 * The kernel shows a filter only to a tracer that has CAP_SYS_ADMIN and no filter itself. A helper
 * that is under the same filters as the target, as in one container, tries the calls on itself
 * instead. Any other filter is refused, since it might kill. */
#pragma once

#include "runtime.h"
#include "threads.h"
#include "tracee.h"

struct filter_facts {
    bool makes_pair; /* the stub calls socketpair */
    bool tries_clone3;
};

/* Before the thread is stopped. */
int filters_check_from_outside(const struct target *target, const struct candidate *thread,
                               struct filter_facts facts, struct failure *failure);
/* And then while it is. -EAGAIN if its filters have changed since. */
int filters_check(const struct target *target, const struct candidate *thread,
                  const struct tracee *tracee, struct filter_facts facts, struct failure *failure);
