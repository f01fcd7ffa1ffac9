/* Turns CUPTI's timestamps into CLOCK_MONOTONIC.
 *
 * CUPTI stays on its default clock, the wall clock, because a timestamp callback can zero kernel
 * times in CUDA 12.6 to 13.0. The two clocks are slewed alike, so their offset changes only when
 * the wall clock is stepped. Each stretch between steps is an era. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CLOCK_ERAS 8

struct clock_era {
    int64_t offset_ns; /* CUPTI's time minus monotonic time */
    int64_t from_ns;   /* the step lies between two readings, so neighbouring eras overlap */
    int64_t until_ns;
};

struct clock_map {
    size_t count;
    struct clock_era eras[CLOCK_ERAS]; /* the latest first */
};

/* Before a session's first reading. */
void clock_reset(void);
/* Reads both clocks, records the pair if it starts an era, and returns the eras so far. Any thread
 * may call it, outside recorder_enter. */
void clock_read(struct clock_map *map);

/* After a step back one timestamp names two moments. This picks the first that is in its era, and
 * not before `not_before_ns`, when the record's buffer was handed to CUPTI. */
int64_t clock_convert(const struct clock_map *map, uint64_t cupti_ns, int64_t not_before_ns);
