/* What the CPU did during long gaps. Samples are far apart, so this is an estimate: the time that a
 * process's CUDA threads did not run is taken to lie in the gaps first, as they spin while they
 * wait for the GPU. It errs towards sleep. */
#include "idle.h"

static int64_t overlap_ns(struct interval time, int64_t start, int64_t end) {
    return MAX(MIN(time.end, end) - MAX(time.start, start), 0);
}

static const struct process *process_of(const struct timeline *timeline, const struct gap *gap) {
    return &timeline->processes[timeline->lanes[timeline->work[gap->work].lane].process];
}

/* Those that overlap the gap. */
static struct span rounds_of(const struct timeline *timeline, const struct gap *gap) {
    struct span all = process_of(timeline, gap)->cpu_rounds;
    struct span span = {all.first};
    for (uint32_t high = all.first + all.count; span.first < high;) {
        uint32_t middle = span.first + (high - span.first) / 2;
        if (timeline->cpu_rounds[middle].end <= gap->time.start)
            span.first = middle + 1;
        else
            high = middle;
    }
    while (span.first + span.count < all.first + all.count &&
           timeline->cpu_rounds[span.first + span.count].start < gap->time.end)
        span.count++;
    return span;
}

static void take_part(struct gap *gap, const struct cpu_round *round, int64_t gaps_ns) {
    int64_t asleep_ns = round->end - round->start - round->running_ns - round->runnable_ns;
    int64_t awake_ns = gaps_ns - MIN(MAX(asleep_ns, 0), gaps_ns);
    int64_t runnable_ns = MIN(awake_ns, round->runnable_ns);
    double part = (double)overlap_ns(gap->time, round->start, round->end) / (double)MAX(gaps_ns, 1);
    gap->cpu_ns += (int64_t)(part * (double)(awake_ns - runnable_ns));
    gap->runnable_ns += (int64_t)(part * (double)runnable_ns);
    /* A cgroup's figure is summed over its CPUs, and a thread that ran was not stopped. */
    int64_t stopped_ns = MAX(round->end - round->start - round->running_ns, 0);
    gap->throttled_ns +=
        (int64_t)(part * (double)MIN(MIN(round->throttled_ns, stopped_ns), gaps_ns));
}

void gaps_estimate_cpu(const struct timeline *timeline, struct gap *gaps, size_t count) {
    const struct cpu_round *rounds = timeline->cpu_rounds;
    AUTO_FREE int64_t *gaps_ns = array_new(timeline->cpu_round_count, sizeof(*gaps_ns));
    for (struct gap *gap = gaps; gap < gaps + count; gap++) {
        struct span span = rounds_of(timeline, gap);
        for (uint32_t i = span.first; i < span.first + span.count; i++)
            gaps_ns[i] += overlap_ns(gap->time, rounds[i].start, rounds[i].end);
    }
    for (struct gap *gap = gaps; gap < gaps + count; gap++) {
        const struct process *process = process_of(timeline, gap);
        struct span span = rounds_of(timeline, gap);
        gap->sampled_ns = overlap_ns(gap->time, process->sampled_from, process->sampled_until);
        for (uint32_t i = span.first; i < span.first + span.count; i++)
            take_part(gap, &rounds[i], gaps_ns[i]);
    }
}
