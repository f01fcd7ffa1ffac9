/* The analysis tables that add up a timeline's events. */
#include "tables.h"

#define SPREAD_CELLS(spread)                                                         \
    cell_integer((int64_t)(spread)->count), cell_integer((spread)->total),           \
        cell_integer((spread)->least), cell_integer(spread_percentile(spread, 0.5)), \
        cell_integer(spread_percentile(spread, 0.99)), cell_integer((spread)->most)

struct by_task {
    const struct task *task;
    struct spread spread;
};

static void add_by_name(struct keyed *names, const struct task *task, int64_t value) {
    struct by_task *entry = KEYED(names, task->name, struct by_task);
    entry->task = task;
    spread_add(&entry->spread, value);
}

static void put_by_name(const struct timeline *timeline, struct keyed *names,
                        struct row_sink *sink) {
    FOR_KEYED (struct by_task, entry, names) {
        PUT_ROW(sink, timeline_name(timeline, entry->task->name),
                timeline_name(timeline, entry->task->short_name), SPREAD_CELLS(&entry->spread));
        spread_clear(&entry->spread);
    }
}

void fill_kernel_stats(const struct analysis *analysis, struct row_sink *sink) {
    const struct timeline *timeline = analysis->timeline;
    AUTO_KEYED struct keyed names = {0};
    FOR_WORK (work, timeline)
        if (work->chosen && timeline->tasks[work->task].kind == WORK_KERNEL)
            add_by_name(&names, &timeline->tasks[work->task], work->end - work->start);
    put_by_name(timeline, &names, sink);
}

/* Of a graph, only the first node counts: the others wait for it. */
void fill_delay_stats(const struct analysis *analysis, struct row_sink *sink) {
    const struct timeline *timeline = analysis->timeline;
    AUTO_KEYED struct keyed names = {0};
    AUTO_FREE bool *started = array_new(timeline->call_count, sizeof(*started));
    FOR_WORK (work, timeline) {
        if (work->chosen && work->call && !(work->in_graph && started[work->call]))
            add_by_name(&names, &timeline->tasks[work->task],
                        work->start - timeline->calls[work->call].start);
        if (work->in_graph)
            started[work->call] = true;
    }
    put_by_name(timeline, &names, sink);
}

void fill_copy_stats(const struct analysis *analysis, struct row_sink *sink) {
    struct copies {
        const struct task *task;
        struct spread durations;
        struct spread sizes;
    };
    const struct timeline *timeline = analysis->timeline;
    AUTO_KEYED struct keyed kinds = {0};
    FOR_WORK (work, timeline) {
        const struct task *task = &timeline->tasks[work->task];
        if (!work->chosen || (task->kind != WORK_COPY && task->kind != WORK_MEMSET))
            continue;
        struct copies *copies =
            KEYED(&kinds, key_of_pair(task->name, (uint32_t)task->pinned), struct copies);
        copies->task = task;
        spread_add(&copies->durations, work->end - work->start);
        spread_add(&copies->sizes, task->bytes);
    }
    FOR_KEYED (struct copies, copies, &kinds) {
        PUT_ROW(sink, timeline_name(timeline, copies->task->name),
                cell_unless(copies->task->pinned, -1), cell_integer(copies->sizes.total),
                cell_integer(spread_percentile(&copies->sizes, 0.5)),
                SPREAD_CELLS(&copies->durations));
        spread_clear(&copies->durations);
        spread_clear(&copies->sizes);
    }
}

void fill_call_stats(const struct analysis *analysis, struct row_sink *sink) {
    const struct timeline *timeline = analysis->timeline;
    AUTO_FREE struct spread *spreads = array_new(timeline->name_count, sizeof(*spreads));
    FOR_EACH (call, timeline, calls, call_count)
        if (timeline_call_is_chosen(timeline, call))
            spread_add(&spreads[timeline->sites[call->site].name], call->end - call->start);
    for (uint32_t name = 0; name < timeline->name_count; name++) {
        if (spreads[name].count)
            PUT_ROW(sink, timeline_name(timeline, name), SPREAD_CELLS(&spreads[name]));
        spread_clear(&spreads[name]);
    }
}

struct range_sums {
    uint32_t name;
    int64_t count, gpu_ns, gpu_own_ns;
    struct spread host;
};

static void sum_ranges(const struct timeline *timeline, const int64_t *own_ns,
                       struct keyed *names) {
    const struct scope *scope = timeline->scope;
    AUTO_FREE int64_t *inner_ns = array_new(timeline->range_count, sizeof(*inner_ns));
    for (size_t i = timeline->range_count - 1; i > 0; i--) {
        uint32_t index = timeline->parents_first[i - 1];
        const struct range *range = &timeline->ranges[index];
        int64_t gpu_ns = own_ns[index] + inner_ns[index];
        inner_ns[range->parent] += gpu_ns;
        if (!range->named || (!range->chosen && !gpu_ns))
            continue;
        struct range_sums *sums = KEYED(names, range->name, struct range_sums);
        sums->name = range->name;
        sums->count += range->chosen;
        sums->gpu_own_ns += own_ns[index];
        sums->gpu_ns += range->repeats_name ? 0 : gpu_ns;
        if (range->chosen && !range->open)
            spread_add(&sums->host,
                       MIN(range->end, scope->until) - MAX(range->start, scope->since));
    }
}

void fill_range_stats(const struct analysis *analysis, struct row_sink *sink) {
    const struct timeline *timeline = analysis->timeline;
    AUTO_FREE int64_t *own_ns = array_new(timeline->range_count, sizeof(*own_ns));
    AUTO_KEYED struct keyed names = {0};
    int64_t rangeless_ns[2] = {0, 0};
    FOR_WORK (work, timeline) {
        uint32_t range = timeline->calls[work->call].range;
        if (work->chosen)
            *(range ? &own_ns[range] : &rangeless_ns[timeline_range_is_unknown(timeline, work)]) +=
                work->end - work->start;
    }
    sum_ranges(timeline, own_ns, &names);
    FOR_KEYED (struct range_sums, sums, &names) {
        struct spread *host = &sums->host;
        PUT_ROW(sink, timeline_name(timeline, sums->name), cell_integer(sums->count),
                host->count ? cell_integer(host->total) : NULL_CELL,
                host->count ? cell_integer(spread_percentile(host, 0.5)) : NULL_CELL,
                host->count ? cell_integer(spread_percentile(host, 0.99)) : NULL_CELL,
                cell_integer(sums->gpu_ns), cell_integer(sums->gpu_own_ns));
        spread_clear(host);
    }
    for (int unknown = 0; unknown < 2 && timeline->range_count > 1; unknown++)
        if (rangeless_ns[unknown])
            PUT_ROW(sink, cell_text(unknown ? UNKNOWN_RANGE : OUTSIDE_RANGES), NULL_CELL, NULL_CELL,
                    NULL_CELL, NULL_CELL, cell_integer(rangeless_ns[unknown]),
                    cell_integer(rangeless_ns[unknown]));
}

void fill_range_kernels(const struct analysis *analysis, struct row_sink *sink) {
    struct pair {
        const struct work *first;
        int64_t count, total_ns;
    };
    const struct timeline *timeline = analysis->timeline;
    AUTO_KEYED struct keyed pairs = {0};
    FOR_WORK (work, timeline) {
        const struct task *task = &timeline->tasks[work->task];
        if (!work->chosen || task->kind != WORK_KERNEL)
            continue;
        uint32_t range = timeline->calls[work->call].range
                             ? timeline_range_of(timeline, work)->name
                             : UINT32_MAX - timeline_range_is_unknown(timeline, work);
        struct pair *pair = KEYED(&pairs, key_of_pair(range, task->name), struct pair);
        pair->first = pair->count++ ? pair->first : work;
        pair->total_ns += work->end - work->start;
    }
    FOR_KEYED (struct pair, pair, &pairs) {
        const struct work *work = pair->first;
        PUT_ROW(sink,
                timeline->calls[work->call].range
                    ? timeline_name(timeline, timeline_range_of(timeline, work)->name)
                    : cell_text(timeline_range_is_unknown(timeline, work) ? UNKNOWN_RANGE
                                                                          : OUTSIDE_RANGES),
                timeline_name(timeline, timeline->tasks[work->task].name),
                timeline_name(timeline, timeline->tasks[work->task].short_name),
                cell_integer(pair->count), cell_integer(pair->total_ns));
    }
}
