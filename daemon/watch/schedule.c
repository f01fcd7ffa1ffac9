#include "schedule.h"

#include <string.h>
#include <xxhash.h>

/* What a window is taken to cost a job, which is above what a launch-bound one was measured to lose
 * (docs/watch.md): CUPTI's start and release, and a share of the time for which it is there. */
#define FIXED_COST_MS 100
#define TRACED_SHARE 0.25
#define RELEASE_MS 1000

/* Each release leaks GPU memory (client/cupti/release.c), so this bounds what a job can ever lose.
 */
#define RELEASES_TO_DOUBLE 64
#define MAX_PERIOD_NS (INT64_C(365) * 86400 * NS_PER_S)

int64_t schedule_period_ns(const struct rule *rule, uint32_t releases) {
    double cost_ms = FIXED_COST_MS + TRACED_SHARE * (double)(rule->window_ms + RELEASE_MS);
    int64_t period_ms = (int64_t)(cost_ms * 100 / rule->budget_percent + 0.5);
    int64_t period_ns = MAX(period_ms, 2 * (int64_t)rule->window_ms) * NS_PER_MS;
    for (uint32_t i = releases / RELEASES_TO_DOUBLE; i > 0 && period_ns < MAX_PERIOD_NS; i--)
        period_ns *= 2;
    return period_ns;
}

int64_t schedule_next_epoch_ns(const char *job, int64_t period_ns, int64_t after_epoch_ns) {
    int64_t phase_ns = (int64_t)(XXH3_64bits(job, strlen(job)) % (uint64_t)period_ns);
    int64_t into_ns = ((after_epoch_ns - phase_ns) % period_ns + period_ns) % period_ns;
    return after_epoch_ns - into_ns + period_ns;
}
