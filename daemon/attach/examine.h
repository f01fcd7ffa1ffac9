/* What `gpuctl doctor` can learn of a process from outside. */
#pragma once

#include "gpud.pb-c.h"
#include "target.h"

/* After a successful target_look. The result lasts until the helper ends. */
Gpud__Examination *examine(const struct target *target, const Gpud__AttachJob *job);
