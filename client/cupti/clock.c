#include "clock.h"

#include "client.h"
#include "library.h"
#include "recorder.h"

#define READINGS 3
#define STEP_THRESHOLD_NS (2 * NS_PER_US)

struct reading {
    int64_t monotonic_ns;
    int64_t cupti_ns;
    int64_t error_ns;
};

static struct clock_map known; /* under client_lock, like the next */
static int64_t known_error_ns;

void clock_reset(void) {
    client_lock();
    known.count = 0;
    client_unlock();
}

static struct reading read_both(void) {
    struct reading best = {.error_ns = INT64_MAX};
    for (int i = 0; i < READINGS; i++) {
        uint64_t cupti_ns = 0;
        int64_t before_ns = monotonic_ns();
        if (cupti.cuptiGetTimestamp(&cupti_ns) != CUPTI_SUCCESS)
            cupti_ns = (uint64_t)clock_ns(CLOCK_REALTIME);
        int64_t error_ns = (monotonic_ns() - before_ns) / 2;
        if (error_ns < best.error_ns)
            best = (struct reading){before_ns + error_ns, (int64_t)cupti_ns, error_ns};
    }
    return best;
}

static void record_pair(const struct reading *reading) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (recorder)
        recorder_write(recorder, &(union record){.clock = {RECORD_CLOCK, reading->monotonic_ns,
                                                           reading->cupti_ns}});
}

void clock_read(struct clock_map *map) {
    struct reading now = read_both();
    int64_t offset_ns = now.cupti_ns - now.monotonic_ns;

    client_lock();
    struct clock_era *era = &known.eras[0];
    bool first = known.count == 0;
    /* A reading that another thread's has overtaken says nothing new. */
    bool fresh = first || now.monotonic_ns > era->until_ns;
    int64_t step_ns = first || !fresh ? 0 : offset_ns - era->offset_ns;
    bool stepped = llabs(step_ns) > STEP_THRESHOLD_NS + now.error_ns + known_error_ns;
    int64_t previous_ns = first ? 0 : era->until_ns;
    if (fresh)
        era->until_ns = now.monotonic_ns;
    if (first || stepped) {
        memmove(era + 1, era, (CLOCK_ERAS - 1) * sizeof(*era));
        known.count = MIN(known.count + 1, CLOCK_ERAS);
        *era = (struct clock_era){offset_ns, previous_ns, now.monotonic_ns};
        known_error_ns = now.error_ns;
    }
    *map = known;
    client_unlock();

    if (first || stepped)
        record_pair(&now);
    if (stepped)
        recorder_diagnose(SEVERITY_WARNING,
                          "the wall clock was stepped by %.6f s; times are corrected, but those of "
                          "GPU work within a second of the step may be off",
                          (double)step_ns / NS_PER_S);
}

int64_t clock_convert(const struct clock_map *map, uint64_t cupti_ns, int64_t not_before_ns) {
    int64_t best_ns = 0;
    int64_t best_miss_ns = INT64_MAX;
    for (size_t i = map->count; i > 0 && best_miss_ns > 0; i--) {
        const struct clock_era *era = &map->eras[i - 1];
        int64_t time_ns = (int64_t)(cupti_ns - (uint64_t)era->offset_ns);
        int64_t miss_ns = MAX(MAX(era->from_ns, not_before_ns) - time_ns, time_ns - era->until_ns);
        if (miss_ns < best_miss_ns) {
            best_ns = time_ns;
            best_miss_ns = miss_ns;
        }
    }
    return best_ns;
}
