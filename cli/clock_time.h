/* Times as a clock and a calendar give them. */
#pragma once

#include "base.h"

/* Takes 03:00, 03:00:15, 2026-03-01, and a date with such a time after a blank or a T. They are
 * local, unless Z, UTC or an offset follows. A time alone is the latest one that is not after
 * `now`. */
bool clock_time_parse(const char *text, time_t now, uint64_t *epoch_ns);
