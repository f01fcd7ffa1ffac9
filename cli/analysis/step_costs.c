/* The table that gpuctl diff compares: what each kernel and range costs in a step of each kind, and
 * how sure that is. Kind 0 is all steps together, and kind -1 the whole trace.
 *
 * Neighbouring steps are not independent, so steps are cut into runs. A kind's cost is the median
 * of the runs' means: one slow step does not move it, and a stall every few steps does. That of all
 * steps is their mean, so that nothing is left out. */
#include "percentile.h"
#include "tables.h"

#include <math.h>

#define MAX_RUNS 15
#define WHOLE_TRACE (-1)
#define ALL_STEPS 0
/* The standard error of a median, in median absolute deviations over the root of the count. */
#define ERROR_IN_DEVIATIONS (1.2533 * 1.4826)

enum subject {
    SUBJECT_STEP,
    SUBJECT_ELAPSED,
    SUBJECT_WAITED,
    SUBJECT_GPU,
    SUBJECT_WORK,
    SUBJECT_RANGE_GPU,
    SUBJECT_RANGE_HOST,
    SUBJECT_COUNT
};

static const char *const subject_names[] = {"step", "elapsed",   "waited",    "gpu",
                                            "work", "range gpu", "range host"};

struct cost {
    int32_t kind; /* its number */
    enum subject subject;
    uint32_t name;
    double totals[MAX_RUNS];
};

/* The steps of a kind, or all of them. */
struct group {
    uint64_t signature;
    size_t count;
    size_t placed;
    int64_t pieces;
    size_t run_lengths[MAX_RUNS];
};

struct place {
    bool counts;
    int32_t kind; /* 0 if it has too few like it */
    uint8_t run;
    uint8_t run_of_all;
};

struct costs {
    const struct timeline *timeline;
    struct keyed costs;
    struct keyed groups; /* by kind */
    struct place *places;
};

static void add_to(struct costs *costs, int32_t kind, uint8_t run, enum subject subject,
                   uint32_t name, int64_t ns) {
    uint32_t slot = (uint32_t)(kind - WHOLE_TRACE) * SUBJECT_COUNT + subject;
    struct cost *cost = KEYED(&costs->costs, key_of_pair(slot, name), struct cost);
    cost->kind = kind;
    cost->subject = subject;
    cost->name = name;
    cost->totals[run] += (double)ns;
}

static void add_to_steps(struct costs *costs, struct place place, enum subject subject,
                         uint32_t name, int64_t ns) {
    if (place.counts)
        add_to(costs, ALL_STEPS, place.run_of_all, subject, name, ns);
    if (place.kind)
        add_to(costs, place.kind, place.run, subject, name, ns);
}

static void add(struct costs *costs, uint32_t step, enum subject subject, uint32_t name,
                int64_t ns) {
    add_to(costs, WHOLE_TRACE, 0, subject, name, ns);
    add_to_steps(costs, costs->places[step], subject, name, ns);
}

/* Returns the step's run. */
static uint8_t join_group(struct costs *costs, int32_t kind, size_t count,
                          const struct step *step) {
    struct group *group = KEYED(&costs->groups, (uint64_t)kind, struct group);
    size_t run = group->placed++ * MIN(count, MAX_RUNS) / count;
    group->signature = kind ? step->signature : 0;
    group->count = count;
    group->pieces += step->pieces;
    group->run_lengths[run]++;
    return (uint8_t)run;
}

static void place_steps(struct costs *costs, const struct steps *steps) {
    size_t count = 0;
    FOR_STEPS (step, steps)
        count += step_counts(step);
    FOR_STEPS (step, steps) {
        const struct step_kind *kind = &steps->kinds[step->kind];
        struct place *place = &costs->places[step - steps->steps];
        if (!step_counts(step) || count < STEPS_LEAST)
            continue;
        *place = (struct place){true, .run_of_all = join_group(costs, ALL_STEPS, count, step)};
        if (kind->count >= STEPS_LEAST) {
            place->kind = (int32_t)kind->number;
            place->run = join_group(costs, place->kind, kind->count, step);
        }
        add_to_steps(costs, *place, SUBJECT_STEP, 0, step_duration_ns(step));
        add_to(costs, ALL_STEPS, place->run_of_all, SUBJECT_WAITED, 0, step->waited_ns);
    }
}

/* Work that follows each other with one range and one step. */
struct stretch {
    uint32_t range;
    uint32_t step;
    int64_t gpu_ns;
};

static void add_stretch(struct costs *costs, struct stretch stretch) {
    const struct range *ranges = costs->timeline->ranges;
    if (!stretch.gpu_ns)
        return;
    add(costs, stretch.step, SUBJECT_GPU, 0, stretch.gpu_ns);
    for (uint32_t at = stretch.range; at; at = ranges[at].parent)
        if (ranges[at].named && !ranges[at].repeats_name)
            add(costs, stretch.step, SUBJECT_RANGE_GPU, ranges[at].name, stretch.gpu_ns);
}

static void add_events(struct costs *costs, const struct steps *steps) {
    const struct timeline *timeline = costs->timeline;
    struct stretch stretch = {0};
    struct interval elapsed = {INT64_MAX, INT64_MIN};
    FOR_WORK (work, timeline) {
        uint32_t range = timeline->calls[work->call].range;
        if (!work->chosen)
            continue;
        if (range != stretch.range || work->step != stretch.step) {
            add_stretch(costs, stretch);
            stretch = (struct stretch){range, work->step};
        }
        stretch.gpu_ns += work->end - work->start;
        elapsed = (struct interval){MIN(elapsed.start, work->start), MAX(elapsed.end, work->end)};
        add(costs, work->step, SUBJECT_WORK, timeline->tasks[work->task].name,
            work->end - work->start);
    }
    add_stretch(costs, stretch);
    if (elapsed.start < elapsed.end)
        add_to(costs, WHOLE_TRACE, 0, SUBJECT_ELAPSED, 0, elapsed.end - elapsed.start);
    FOR_EACH (range, timeline, ranges, range_count)
        if (range->chosen && !range->open && !range->repeats_name)
            add(costs,
                steps->of_range ? steps->of_range[range - timeline->ranges]
                                : steps_at(steps, range->thread, range->start),
                SUBJECT_RANGE_HOST, range->name, range->end - range->start);
}

struct estimate {
    double value;
    double error; /* its standard error */
};

/* It uses the values up. */
static struct estimate estimate_median(double *values, size_t runs) {
    double median = percentile_of(values, runs, 0.5);
    for (size_t i = 0; i < runs; i++)
        values[i] = fabs(values[i] - median);
    /* Of a few values, the median deviation is too often small. */
    double deviation = percentile_of(values, runs, runs < 6 ? 1 : 0.5);
    return (struct estimate){median, ERROR_IN_DEVIATIONS * deviation / sqrt((double)runs)};
}

static struct estimate estimate_mean(const double *values, size_t runs, const struct group *group) {
    double mean = 0;
    double squares = 0;
    for (size_t i = 0; i < runs; i++)
        mean += values[i] * (double)group->run_lengths[i] / (double)group->count;
    for (size_t i = 0; i < runs; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return (struct estimate){mean, sqrt(squares / (double)(runs * (runs - 1)))};
}

static void put_cost(struct costs *costs, struct cost *cost, struct row_sink *sink) {
    struct cell subject = cell_text(subject_names[cost->subject]);
    struct cell name = timeline_name(costs->timeline, cost->name);
    if (cost->kind == WHOLE_TRACE) {
        if (cost->totals[0] > 0)
            PUT_ROW(sink, cell_integer(cost->kind), NULL_CELL, NULL_CELL, NULL_CELL, subject, name,
                    cell_integer(llround(cost->totals[0])), NULL_CELL);
        return;
    }
    const struct group *group = KEYED(&costs->groups, (uint64_t)cost->kind, struct group);
    size_t runs = MIN(group->count, MAX_RUNS);
    for (size_t i = 0; i < runs; i++)
        cost->totals[i] /= (double)group->run_lengths[i];
    struct estimate estimate = cost->kind == ALL_STEPS ? estimate_mean(cost->totals, runs, group)
                                                       : estimate_median(cost->totals, runs);
    /* About Student's t for 99%. */
    double t = 2.6 + 6 / (double)(runs - 1);
    if (llround(estimate.value) > 0)
        PUT_ROW(sink, cell_integer(cost->kind), cell_integer((int64_t)group->signature),
                cell_integer((int64_t)group->count),
                cell_real((double)group->pieces / (double)group->count), subject, name,
                cell_integer(llround(estimate.value)), cell_integer(llround(t * estimate.error)));
}

void fill_step_costs(const struct analysis *analysis, struct row_sink *sink) {
    AUTO_FREE struct place *places = array_new(analysis->steps->count, sizeof(*places));
    struct costs costs = {analysis->timeline, .places = places};
    place_steps(&costs, analysis->steps);
    add_events(&costs, analysis->steps);
    FOR_KEYED (struct cost, cost, &costs.costs)
        put_cost(&costs, cost, sink);
    keyed_clear(&costs.costs);
    keyed_clear(&costs.groups);
}
