#include "ring.h"

#include "script.h"

#define DOING "cannot write the store"
/* Other events, without any launch, let time move on only when there are this many. */
#define ACTIVE_EVENTS 500000
/* A snapshot is taken a while after the moment that it is of. */
#define SLACK_NS (2 * NS_PER_S)
#define TRIMS_PER_KEEP 4
/* The search for overruns gets at most one part in this many of the worker's time. */
#define LOOK_SHARE 20

extern const char trim_sql[], overrun_sql[];

static void note_activity(struct ring *ring, const struct writer *writer, int64_t now_ns) {
    static const enum table others[] = {TABLE_RANGES, TABLE_MARKS, TABLE_COUNTERS, TABLE_CALLS};
    uint64_t launches = writer_count(writer, TABLE_LAUNCHES);
    uint64_t events = 0;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        events += writer_count(writer, others[i]);
    if (launches == ring->launches && events - ring->events < ACTIVE_EVENTS) {
        ring->active_ns = MAX(ring->active_ns, now_ns - RING_STILL_NS);
        return;
    }
    ring->launches = launches;
    ring->events = events;
    ring->active_ns = now_ns;
}

static int trim(struct ring *ring, struct trace *trace, struct failure *failure) {
    int64_t cut_ns = ring->active_ns - ring->keep_ns - ring->stall_ns - SLACK_NS;
    if (cut_ns < MAX(ring->cut_ns, trace->start_ns) + ring->keep_ns / TRIMS_PER_KEEP)
        return 0;
    ring->cut_ns = cut_ns;
    int64_t delivered_ns = MAX(MIN(cut_ns, trace->sound_until_ns), cut_ns - RING_STILL_NS);
    return script_run(writer_database(trace->writer), trim_sql,
                      PARAMETERS({":cut", trace_time(trace, cut_ns)},
                                 {":delivered", trace_time(trace, delivered_ns)}),
                      NULL, DOING, failure);
}

static int find_overrun(const struct ring *ring, struct trace *trace, int64_t read_ns,
                        bool only_open, int64_t *passed, struct failure *failure) {
    return script_run(writer_database(trace->writer), overrun_sql,
                      PARAMETERS({":name", cell_text(ring->overrun_range)},
                                 {":limit", cell_integer(ring->overrun_ns)},
                                 {":now", trace_time(trace, read_ns)},
                                 {":only_open", cell_integer(only_open)}),
                      passed, DOING, failure);
}

static int look_for_overrun(struct ring *ring, struct trace *trace, int64_t read_ns,
                            struct failure *failure) {
    int64_t began_ns = monotonic_ns();
    int64_t passed = 0;
    int64_t open_passed = 0;
    int r = find_overrun(ring, trace, read_ns, false, &passed, failure);
    if (r == 0 && passed)
        r = find_overrun(ring, trace, read_ns, true, &open_passed, failure);
    ring->is_overrunning = open_passed != 0;
    if (passed)
        ring->overran_ns = MIN(trace->start_ns + passed, read_ns);
    ring->look_at_ns = began_ns + LOOK_SHARE * (monotonic_ns() - began_ns);
    return r;
}

int ring_advance(struct ring *ring, struct trace *trace, int64_t read_ns, struct failure *failure) {
    int r = ring->overrun_ns && read_ns > ring->look_at_ns
                ? look_for_overrun(ring, trace, read_ns, failure)
                : 0;
    note_activity(ring, trace->writer, monotonic_ns());
    return r < 0 ? r : trim(ring, trace, failure);
}
