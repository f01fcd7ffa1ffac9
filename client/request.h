/* gpud_start and gpud_stop: the process asks the daemon, as gpuctl would, on a connection of its
 * own. They block the calling thread, within the bounds that gpud.h states. */
#pragma once

#include "gpud.h"

int request_start(const struct gpud_options *options);
int request_stop(void);
