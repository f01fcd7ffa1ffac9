/* Where steps begin and end on the host. */
#include "steps.h"

static uint32_t add_step(struct steps *steps, uint32_t thread, int64_t start, int64_t end) {
    *APPEND(steps->steps, steps->count) = (struct step){{start, end}, .thread = thread};
    return (uint32_t)steps->count - 1;
}

static bool is_within_match(const struct timeline *timeline, const struct range *range,
                            const bool *matching) {
    for (uint32_t at = range->parent; at; at = timeline->ranges[at].parent)
        if (matching[timeline->ranges[at].name])
            return true;
    return false;
}

void steps_cut_at_ranges(struct steps *steps, const struct timeline *timeline,
                         const bool *matching) {
    const struct scope *scope = timeline->scope;
    steps->of_range = array_new(timeline->range_count, sizeof(uint32_t));
    for (size_t i = 0; i + 1 < timeline->range_count; i++) {
        const struct range *range = &timeline->ranges[timeline->range_order[i]];
        if (matching[range->name] && !range->open && range->start >= scope->since &&
            range->end <= scope->until && !is_within_match(timeline, range, matching))
            steps->of_range[timeline->range_order[i]] =
                add_step(steps, range->thread, range->start, range->end);
    }
    for (size_t i = 0; i + 1 < timeline->range_count; i++) {
        uint32_t range = timeline->parents_first[i];
        if (!steps->of_range[range])
            steps->of_range[range] = steps->of_range[timeline->ranges[range].parent];
    }
}

/* Ends a step at each of the thread's calls whose mark is `wanted`. There is a mark for each. */
static void cut_thread(struct steps *steps, const struct timeline *timeline, uint32_t thread,
                       const uint32_t *marks, uint32_t wanted) {
    struct span span = timeline->threads[thread].calls;
    size_t first = steps->count;
    int64_t start = INT64_MIN;
    for (size_t i = 0; i < span.count; i++) {
        const struct call *call = &timeline->calls[timeline->call_order[span.first + i]];
        if (call->start < timeline->scope->since)
            continue;
        start = start == INT64_MIN ? call->start : start;
        if (marks[i] == wanted) {
            add_step(steps, thread, start, call->end);
            start = call->end;
        }
    }
    if (steps->count - first < STEPS_LEAST)
        steps->count = first;
}

void steps_cut_at_graphs(struct steps *steps, const struct timeline *timeline) {
    for (uint32_t thread = 1; thread < timeline->thread_count; thread++) {
        struct span span = timeline->threads[thread].calls;
        AUTO_FREE uint32_t *marks = array_new(span.count, sizeof(*marks));
        for (size_t i = 0; i < span.count; i++)
            marks[i] = timeline_site(timeline, timeline->call_order[span.first + i])->kind;
        cut_thread(steps, timeline, thread, marks, CALL_KIND_GRAPH);
    }
}

/* What a call launched. */
struct launched {
    uint32_t task;
    float gpu_ns;
};

/* A place in the code at which a thread waits, known by what it launched last. */
struct wait_place {
    size_t count;
    double gpu_ns; /* launched since the wait before */
};

static bool waits_for_gpu(const struct timeline *timeline, uint32_t call, const struct task *task) {
    enum call_kind kind = timeline_site(timeline, call)->kind;
    return kind == CALL_KIND_SYNC ||
           (task_reads_back(task) && (kind == CALL_KIND_COPY || task->pinned == 0));
}

/* A step may wait at several places. It ends at the one that waits for the most work. */
static void cut_thread_at_syncs(struct steps *steps, const struct timeline *timeline,
                                uint32_t thread, const struct launched *launched) {
    struct span span = timeline->threads[thread].calls;
    AUTO_FREE uint32_t *marks = array_new(span.count, sizeof(*marks));
    AUTO_KEYED struct keyed places = {0};
    uint32_t recent[3] = {0};
    double pending_ns = 0;
    for (size_t i = 0; i < span.count; i++) {
        uint32_t call = timeline->call_order[span.first + i];
        const struct task *task = &timeline->tasks[launched[call].task];
        if (launched[call].task) {
            /* A loop's first rounds are to look like its later ones. */
            recent[2] = recent[0] ? recent[1] : task->name;
            recent[1] = recent[0] ? recent[0] : task->name;
            recent[0] = task->name;
            pending_ns += launched[call].gpu_ns;
        }
        if (pending_ns == 0 || !waits_for_gpu(timeline, call, task))
            continue;
        marks[i] = keyed_number(&places, key_mix(key_of_pair(recent[0], recent[1]), recent[2]),
                                sizeof(struct wait_place));
        struct wait_place *place = keyed_at(&places, marks[i], sizeof(*place));
        place->count++;
        place->gpu_ns += pending_ns;
        pending_ns = 0;
    }
    const struct wait_place *best = NULL;
    FOR_KEYED (struct wait_place, place, &places)
        if (place->count >= STEPS_LEAST && (!best || place->gpu_ns > best->gpu_ns))
            best = place;
    if (best)
        cut_thread(steps, timeline, thread, marks,
                   (uint32_t)(best - (const struct wait_place *)places.records));
}

void steps_cut_at_syncs(struct steps *steps, const struct timeline *timeline) {
    bool any = false;
    FOR_EACH (site, timeline, sites, site_count)
        any |= site->kind == CALL_KIND_SYNC || site->kind == CALL_KIND_COPY ||
               site->kind == CALL_KIND_ASYNC_COPY;
    if (!any)
        return;
    AUTO_FREE struct launched *launched = array_new(timeline->call_count, sizeof(*launched));
    FOR_WORK (work, timeline) {
        if (!launched[work->call].task)
            launched[work->call].task = work->task;
        launched[work->call].gpu_ns += (float)(work->end - work->start);
    }
    for (uint32_t thread = 1; thread < timeline->thread_count; thread++)
        cut_thread_at_syncs(steps, timeline, thread, launched);
}
