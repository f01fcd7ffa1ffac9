/* CLOCK_MONOTONIC for a thread's events, at a third of the cost when they come close together.
 *
 * Such a thread reads the real clock, and for the next 100 us adds to that from the processor's
 * cycle counter. Others only read the clock. This is on only while the kernel itself keeps time by
 * that counter, and its rate has been steady to 100 parts in a million. So a time is off by a few
 * tens of nanoseconds at most, unless the clock's rate was changed in the last moment, and a
 * thread's times never go back. */
#pragma once

#include "base.h"

#include <stdatomic.h>

#define QUICK_CLOCK_RATE_SHIFT 24

/* One thread's. It starts zeroed. */
struct quick_clock {
    uint64_t cycles;
    uint64_t good_for_cycles; /* 0 while it is off */
    uint64_t rate;            /* nanoseconds a cycle, shifted */
    int64_t time_ns;
    int64_t latest_ns;
    unsigned close_readings; /* of the real clock, in a row, that came soon after an event */
};

/* From the session's thread: as a session begins, and then every now and then. */
void quick_clock_reset(void);
void quick_clock_calibrate(void);

__attribute__((noinline)) int64_t quick_clock_read_slowly(struct quick_clock *clock);

INLINE uint64_t quick_clock_cycles(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

INLINE int64_t quick_clock_read(struct quick_clock *clock) {
    uint64_t cycles = clock->good_for_cycles ? quick_clock_cycles() - clock->cycles : 0;
    int64_t now_ns =
        cycles < clock->good_for_cycles
            ? clock->time_ns + (int64_t)(cycles * clock->rate >> QUICK_CLOCK_RATE_SHIFT)
            : quick_clock_read_slowly(clock);
    clock->latest_ns = MAX(clock->latest_ns, now_ns);
    return clock->latest_ns;
}
