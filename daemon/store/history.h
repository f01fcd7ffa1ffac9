/* Ages what watch has traced. Each window gets a summary in history.db, and is deleted later.
 * Summaries are merged by the hour and then by the day, and in the end deleted. When room is short
 * all that happens sooner, to the user who holds most. These calls block, on any thread. */
#pragma once

#include "catalogue.h"

struct history_limits {
    uint64_t bytes; /* half for windows, and half for summaries */
    uint64_t window_age_ms;
    uint64_t summary_age_ms;
};

int history_keep(const char *directory, const struct history_limits *limits, int64_t now_epoch_ns,
                 struct failure *failure);
/* Deletes a user's summaries, and their windows that have ended. */
int history_clear(const char *directory, uid_t uid, struct failure *failure);
