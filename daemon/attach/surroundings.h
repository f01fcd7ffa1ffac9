/* What a process needs around it, for an attach to work and its trace to be right. */
#pragma once

#include "target.h"

/* After a successful target_look. */
int surroundings_check(const struct target *target, struct failure *failure);
