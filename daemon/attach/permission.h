/* Who may attach to what. An administrator may wherever the kernel lets the helper. Anyone else may
 * only where they could debug, Yama's rule about ancestors aside: all that they can load is our
 * library. */
#pragma once

#include "gpud.pb-c.h"
#include "target.h"

/* Once before the target is touched, and again while a thread of it is held, since a process can
 * change its credentials. */
int permission_check(const struct target *target, pid_t tid, const Gpud__AttachJob *job,
                     struct failure *failure);
/* Until permission_act_as_helper, which must follow in any case, the kernel sees the caller. */
bool permission_act_as_caller(const Gpud__AttachJob *job);
void permission_act_as_helper(void);
/* Says why the kernel refused the helper itself. Returns -EPERM. */
int permission_explain(const struct target *target, struct failure *failure);
