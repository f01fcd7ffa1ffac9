/* Puts a timeline's events in order, and links them. They come nearly in order, and each step here
 * then takes linear time. */
#include "loading.h"

#define MAX_DEPTH 1024

/* Merges two neighbouring sorted runs, and leaves alone the parts that are in place. */
static void merge(struct work *left, struct work *right, struct work *end, struct work *spare) {
    struct work *first = right;
    while (first > left && first[-1].start > right->start)
        first--;
    struct work *spare_end = mempcpy(spare, first, (size_t)(right - first) * sizeof(*spare));
    while (spare < spare_end)
        *first++ = right < end && right->start < spare->start ? *right++ : *spare++;
}

static void sort_work(struct work *work, size_t count, struct work *spare) {
    if (count < 2)
        return;
    sort_work(work, count / 2, spare);
    sort_work(work + count / 2, count - count / 2, spare);
    if (work[count / 2].start < work[count / 2 - 1].start)
        merge(work, work + count / 2, work + count, spare);
}

void linking_order_work(struct timeline *timeline) {
    /* Only as much of this is touched as is needed. */
    AUTO_FREE struct work *spare = must(calloc(timeline->work_count / 2 + 1, sizeof(*spare)));
    sort_work(timeline->work + 1, timeline->work_count - 1, spare);
}

/* Searches outwards from `near`. */
static uint32_t find_launch(const struct call *calls, size_t count, size_t near, int64_t id) {
    size_t low = near;
    size_t high = MIN(near + 1, count);
    for (size_t stride = 1; low > 1 && calls[low].id > id; stride *= 2)
        low = low > stride ? low - stride : 1;
    for (size_t stride = 1; high < count && calls[high - 1].id < id; stride *= 2)
        high = MIN(high + stride, count);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (calls[middle].id == id)
            return (uint32_t)middle;
        if (calls[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

void linking_find_launches(struct timeline *timeline, size_t launch_count) {
    AUTO_FREE uint32_t *latest = array_new(timeline->lane_count, sizeof(*latest));
    bool by_range = timeline->scope->filter.range;
    FOR_WORK (work, timeline) {
        uint32_t call =
            find_launch(timeline->calls, launch_count, MAX(latest[work->lane], 1), work->launch_id);
        latest[work->lane] = call ? call : latest[work->lane];
        work->call = call;
        work->step = 0;
        if (by_range && !timeline_range_of(timeline, work)->named)
            work->chosen = false;
    }
}

static void inherit(struct timeline *timeline, struct range *range, const bool *matching) {
    const struct scope *scope = timeline->scope;
    if (timeline->ranges[range->parent].depth >= MAX_DEPTH)
        range->parent = 0;
    const struct range *parent = &timeline->ranges[range->parent];
    range->depth = range->parent ? parent->depth + 1 : 0;
    range->named = matching[range->name] || parent->named;
    range->chosen = range->named && timeline->threads[range->thread].chosen &&
                    range->start < scope->until && range->end >= scope->since;
    for (; parent != timeline->ranges && !range->repeats_name;
         parent = &timeline->ranges[parent->parent])
        range->repeats_name = parent->name == range->name;
}

/* A client can send any parents, so cycles are cut. */
static void order_parents(struct timeline *timeline, const bool *matching) {
    enum {
        UNSEEN,
        ON_THE_WAY,
        PLACED
    };
    AUTO_FREE uint8_t *states = array_new(timeline->range_count, 1);
    AUTO_FREE uint32_t *way = must(calloc(timeline->range_count, sizeof(*way)));
    uint32_t *next = timeline->parents_first = array_new(timeline->range_count, sizeof(*next));
    states[0] = PLACED;
    for (uint32_t first = 1; first < timeline->range_count; first++) {
        size_t length = 0;
        uint32_t at = first;
        for (; states[at] == UNSEEN; at = timeline->ranges[at].parent) {
            states[at] = ON_THE_WAY;
            way[length++] = at;
        }
        if (states[at] == ON_THE_WAY)
            timeline->ranges[way[length - 1]].parent = 0;
        while (length--) {
            states[way[length]] = PLACED;
            inherit(timeline, &timeline->ranges[way[length]], matching);
            *next++ = way[length];
        }
    }
}

static int compare_calls(const void *a, const void *b, void *context) {
    const struct call *calls = context;
    int64_t left = calls[*(const uint32_t *)a].start;
    int64_t right = calls[*(const uint32_t *)b].start;
    return (left > right) - (left < right);
}

static int compare_ranges(const void *a, const void *b, void *context) {
    const struct range *left = (const struct range *)context + *(const uint32_t *)a;
    const struct range *right = (const struct range *)context + *(const uint32_t *)b;
    return left->start != right->start ? (left->start > right->start ? 1 : -1)
                                       : left->depth - right->depth;
}

typedef int comparison(const void *a, const void *b, void *context);

static size_t count_sorted(const uint32_t *order, size_t count, comparison *compare,
                           void *context) {
    size_t sorted = 1;
    while (sorted < count && compare(&order[sorted - 1], &order[sorted], context) <= 0)
        sorted++;
    return sorted;
}

/* A thread's launches are one sorted run, and its other calls mostly another. */
static void sort_indexes(uint32_t *order, size_t count, comparison *compare, void *context) {
    size_t sorted = count_sorted(order, count, compare, context);
    if (sorted >= count)
        return;
    size_t rest = count - sorted;
    AUTO_FREE uint32_t *tail =
        memcpy(array_new(rest, sizeof(*tail)), order + sorted, rest * sizeof(*tail));
    if (count_sorted(tail, rest, compare, context) < rest)
        qsort_r(tail, rest, sizeof(*tail), compare, context);
    while (rest)
        order[--count] = sorted && compare(&order[sorted - 1], &tail[rest - 1], context) > 0
                             ? order[--sorted]
                             : tail[--rest];
}

static void order_by_thread(struct timeline *timeline) {
    struct thread *threads = timeline->threads;
    FOR_EACH (call, timeline, calls, call_count)
        threads[timeline->sites[call->site].thread].calls.count++;
    FOR_EACH (range, timeline, ranges, range_count)
        threads[range->thread].ranges.count++;
    uint32_t calls = 0;
    uint32_t ranges = 0;
    FOR_EACH (thread, timeline, threads, thread_count) {
        calls += thread->calls.count;
        ranges += thread->ranges.count;
        thread->calls.first = calls;
        thread->ranges.first = ranges;
    }
    /* From the back, which leaves each `first` where it belongs. */
    timeline->call_order = array_new(calls, sizeof(uint32_t));
    timeline->range_order = array_new(ranges, sizeof(uint32_t));
    for (uint32_t i = calls; i > 0; i--)
        timeline->call_order[--threads[timeline_site(timeline, i)->thread].calls.first] = i;
    for (uint32_t i = ranges; i > 0; i--)
        timeline->range_order[--threads[timeline->ranges[i].thread].ranges.first] = i;
    FOR_EACH (thread, timeline, threads, thread_count) {
        sort_indexes(timeline->call_order + thread->calls.first, thread->calls.count, compare_calls,
                     timeline->calls);
        sort_indexes(timeline->range_order + thread->ranges.first, thread->ranges.count,
                     compare_ranges, timeline->ranges);
    }
}

void linking_order_host(struct timeline *timeline, const bool *matching) {
    order_parents(timeline, matching);
    order_by_thread(timeline);
}
