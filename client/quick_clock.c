#include "quick_clock.h"

#include <string.h>

#define GOOD_FOR_NS (100 * NS_PER_US)
#define CALIBRATION_NS (20 * NS_PER_MS)
/* Pairing the two clocks costs as much as it saves on about this many events. */
#define CLOSE_READINGS 4
#define STEADY_PARTS 10000
/* A reading that took longer was interrupted, and pairs the two clocks badly. */
#define MAX_READING_CYCLES 400

/* Relaxed: a thread that mixes an old one with a new one has two that agree. */
static _Atomic uint64_t steady_rate;
static _Atomic uint64_t good_for_cycles;

/* Returns whether `*cycles` and `*time_ns` belong together. The time is good either way. */
static bool read_both(uint64_t *cycles, int64_t *time_ns) {
    uint64_t before = quick_clock_cycles();
    *time_ns = monotonic_ns();
    *cycles = quick_clock_cycles();
    return *cycles - before <= MAX_READING_CYCLES;
}

int64_t quick_clock_read_slowly(struct quick_clock *clock) {
    clock->good_for_cycles = atomic_load_explicit(&good_for_cycles, memory_order_relaxed);
    clock->rate = atomic_load_explicit(&steady_rate, memory_order_relaxed);
    if (!clock->good_for_cycles || !clock->rate || clock->close_readings < CLOSE_READINGS) {
        clock->good_for_cycles = 0;
        clock->time_ns = monotonic_ns();
    } else if (!read_both(&clock->cycles, &clock->time_ns)) {
        clock->good_for_cycles = 0;
    }
    bool close = clock->time_ns - clock->latest_ns < GOOD_FOR_NS / CLOSE_READINGS;
    clock->close_readings = close ? MIN(clock->close_readings + 1, CLOSE_READINGS) : 0;
    return clock->time_ns;
}

/* Then the counter runs evenly on all cores, and the application has not forbidden reading it. */
static bool kernel_counts_cycles(void) {
    static char source[32];
    static int64_t next_read_ns;
    if (monotonic_ns() >= next_read_ns) {
        next_read_ns = monotonic_ns() + NS_PER_S;
        read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                        sizeof(source));
    }
    return strcmp(source, "tsc\n") == 0;
}

void quick_clock_reset(void) {
    good_for_cycles = 0;
}

void quick_clock_calibrate(void) {
    static uint64_t last_cycles;
    static int64_t last_ns;
    static double last_rate;
    uint64_t cycles;
    int64_t time_ns;
    bool usable = kernel_counts_cycles();
    if (!usable)
        quick_clock_reset();
    /* The first reading of the clock also brings its code and data into the cache. */
    if (!usable || monotonic_ns() - last_ns < CALIBRATION_NS || !read_both(&cycles, &time_ns))
        return;
    double rate =
        cycles > last_cycles ? (double)(time_ns - last_ns) / (double)(cycles - last_cycles) : 0;
    bool steady = rate > 0 && rate < 1000 &&
                  MAX(rate, last_rate) - MIN(rate, last_rate) < rate / STEADY_PARTS;
    steady_rate = steady ? (uint64_t)(rate * (1 << QUICK_CLOCK_RATE_SHIFT)) : 0;
    good_for_cycles = steady ? (uint64_t)(GOOD_FOR_NS / rate) : 0;
    last_cycles = cycles;
    last_ns = time_ns;
    last_rate = rate;
}
