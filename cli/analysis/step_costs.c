/* The table that gpuctl diff compares: what each kernel and range costs in a step of each kind, and
 * how sure that is. Kind 0 is the whole trace.
 *
 * Neighbouring steps are not independent, so a kind's steps are cut into runs. The cost is the
 * median of the runs' means: one slow step does not move it, and a stall every few steps does. */
#include "percentile.h"
#include "tables.h"

#include <math.h>

#define MAX_KINDS 8
#define MAX_RUNS 15
/* The standard error of a median, in median absolute deviations over the root of the count. */
#define ERROR_IN_DEVIATIONS (1.2533 * 1.4826)

enum subject {
    SUBJECT_STEP,
    SUBJECT_GPU,
    SUBJECT_KERNEL,
    SUBJECT_RANGE_GPU,
    SUBJECT_RANGE_HOST
};

static const char *const subject_names[] = {"step", "gpu", "kernel", "range gpu", "range host"};

struct cost {
    uint32_t kind; /* its number */
    enum subject subject;
    uint32_t name;
    double totals[MAX_RUNS];
};

struct place {
    uint8_t kind; /* 0 for a step that is left out */
    uint8_t run;
};

struct costs {
    const struct timeline *timeline;
    struct keyed costs;
    struct place *places;
    const struct step_kind *kinds[MAX_KINDS + 1];
    size_t run_lengths[MAX_KINDS + 1][MAX_RUNS];
};

static void add_to(struct costs *costs, struct place place, enum subject subject, uint32_t name,
                   int64_t ns) {
    struct cost *cost =
        KEYED(&costs->costs, key_of_pair(place.kind << 8 | subject, name), struct cost);
    cost->kind = place.kind;
    cost->subject = subject;
    cost->name = name;
    cost->totals[place.run] += (double)ns;
}

static void add(struct costs *costs, uint32_t step, enum subject subject, uint32_t name,
                int64_t ns) {
    add_to(costs, (struct place){0}, subject, name, ns);
    if (costs->places[step].kind)
        add_to(costs, costs->places[step], subject, name, ns);
}

static void place_steps(struct costs *costs, const struct steps *steps) {
    size_t seen[MAX_KINDS + 1] = {0};
    FOR_STEPS (step, steps) {
        const struct step_kind *kind = &steps->kinds[step->kind];
        if (!step_counts(step) || kind->number > MAX_KINDS || kind->count < STEPS_LEAST)
            continue;
        struct place place = {
            (uint8_t)kind->number,
            (uint8_t)(seen[kind->number]++ * MIN(kind->count, MAX_RUNS) / kind->count)};
        costs->places[step - steps->steps] = place;
        costs->kinds[place.kind] = kind;
        costs->run_lengths[place.kind][place.run]++;
        add_to(costs, place, SUBJECT_STEP, 0, step_duration_ns(step));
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
    FOR_WORK (work, timeline) {
        uint32_t range = timeline->calls[work->call].range;
        if (!work->chosen)
            continue;
        if (range != stretch.range || work->step != stretch.step) {
            add_stretch(costs, stretch);
            stretch = (struct stretch){range, work->step};
        }
        stretch.gpu_ns += work->end - work->start;
        add(costs, work->step, SUBJECT_KERNEL, timeline->tasks[work->task].name,
            work->end - work->start);
    }
    add_stretch(costs, stretch);
    FOR_EACH (range, timeline, ranges, range_count)
        if (range->chosen && !range->open && !range->repeats_name)
            add(costs,
                steps->of_range ? steps->of_range[range - timeline->ranges]
                                : steps_at(steps, range->thread, range->start),
                SUBJECT_RANGE_HOST, range->name, range->end - range->start);
}

static void put_cost(const struct costs *costs, struct cost *cost, struct row_sink *sink) {
    const struct step_kind *kind = costs->kinds[cost->kind];
    size_t runs = kind ? MIN(kind->count, MAX_RUNS) : 1;
    double *values = cost->totals;
    for (size_t i = 0; kind && i < runs; i++)
        values[i] /= (double)costs->run_lengths[cost->kind][i];
    double median = percentile_of(values, runs, 0.5);
    for (size_t i = 0; i < runs; i++)
        values[i] = fabs(values[i] - median);
    /* Of a few values, the median deviation is too often small. */
    double deviation = percentile_of(values, runs, runs < 6 ? 1 : 0.5);
    /* About Student's t for 99%. */
    double t = 2.6 + 6 / (double)MAX(runs - 1, 1);
    double error = t * ERROR_IN_DEVIATIONS * deviation / sqrt((double)runs);
    if (median > 0)
        PUT_ROW(sink, cell_integer(cost->kind), cell_integer(kind ? (int64_t)kind->signature : 0),
                kind ? cell_integer((int64_t)kind->count) : NULL_CELL,
                cell_text(subject_names[cost->subject]), timeline_name(costs->timeline, cost->name),
                cell_integer(llround(median)), kind ? cell_integer(llround(error)) : NULL_CELL);
}

void fill_step_costs(const struct analysis *analysis, struct row_sink *sink) {
    AUTO_FREE struct place *places = array_new(analysis->steps->count, sizeof(*places));
    struct costs costs = {analysis->timeline, .places = places};
    place_steps(&costs, analysis->steps);
    add_events(&costs, analysis->steps);
    FOR_KEYED (struct cost, cost, &costs.costs)
        put_cost(&costs, cost, sink);
    keyed_clear(&costs.costs);
}
