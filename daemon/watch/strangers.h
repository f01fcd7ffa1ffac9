/* Processes that NVML lists and that are not connected. Those whose rule says so are attached to,
 * and are then watched like any other. */
#pragma once

#include "control/daemon.h"

void strangers_advance(struct daemon *daemon);
