/* The history of watch (docs/watch.md) in sql, report and diff: the summaries of a stretch of time,
 * fetched into a database in memory. */
#pragma once

#include "study/study.h"

/* Whether the arguments name the history, and not a trace. */
bool history_is_asked(const struct arguments *arguments);
/* Whether they must mean it: it has something for that time, and the latest session does not reach
 * it. That session failed with `error`, or else is `study`. If they could mean either, it says so.
 */
bool history_is_meant(const struct arguments *arguments, const struct study *study, int error);
/* Returns 0, or the exit status if they have what only a trace can answer. */
int history_check(const struct arguments *arguments);

/* Times are from the Unix epoch, and 0 for no bound. */
struct period {
    int64_t since_ns;
    int64_t until_ns;
};

struct period history_period(const struct arguments *arguments);
/* Says on standard error how much of the time was traced. */
int history_open(const struct arguments *arguments, struct period period, struct reader **reader,
                 struct failure *failure);

static inline void history_close(struct reader **reader) {
    reader_free(*reader);
}

#define AUTO_HISTORY __attribute__((cleanup(history_close)))

bool history_has_own_report(const char *name);
/* Both return the exit status. */
int history_report(const struct arguments *arguments);
int history_diff(const struct arguments *arguments);
