/* A server that waits for requests and a job that waits for its input both leave the GPU idle, and
 * only the second has a fault. Nothing in a trace says which it is, so this goes by signs: the
 * names of ranges, whether the host ran, what follows the gap, and how regular such gaps are. */
#include "idle.h"

#include <ctype.h>

#define LEAST_FOR_PATTERN 4
/* Median deviation over median. Requests that come at random have 0.4. */
#define REGULAR_BELOW 0.2

enum sign {
    SIGN_NONE,
    SIGN_STARVED,
    SIGN_WAITING
};

/* "DataLoader" and "load_batch" have "load", and "payload" has not. */
static bool has_any(const char *name, const char *const *stems) {
    for (const char *at = name; at && *at; at++) {
        unsigned char before = at > name ? (unsigned char)at[-1] : ' ';
        if (isalpha(before) && !(islower(before) && isupper((unsigned char)*at)))
            continue;
        for (const char *const *stem = stems; *stem; stem++)
            if (strncasecmp(at, *stem, strlen(*stem)) == 0)
                return true;
    }
    return false;
}

static enum sign sign_of_names(const struct timeline *timeline, const struct gap *gap) {
    static const char *const own_work[] = {"data",  "load", "fetch", "prefetch",
                                           "input", "step", "batch", "checkpoint",
                                           "save",  "eval", NULL};
    static const char *const training[] = {"train", "epoch", NULL};
    static const char *const waits[] = {"wait",   "await", "idle", "listen",
                                        "accept", "recv",  "poll", NULL};
    static const char *const serving[] = {"request", "prefill", "infer", "serve", NULL};
    bool waiting = false;
    for (uint32_t at = gap->range; at; at = timeline->ranges[at].parent) {
        const char *name = timeline->names[timeline->ranges[at].name].text;
        if (has_any(name, waits) && has_any(name, serving))
            return SIGN_WAITING;
        if (has_any(name, training) || (!waiting && has_any(name, own_work)))
            return SIGN_STARVED;
        waiting |= has_any(name, waits);
    }
    if (waiting)
        return SIGN_WAITING;
    /* The gap lies before a request, and not within it. */
    int64_t middle = gap->time.start + (gap->time.end - gap->time.start) / 2;
    for (const struct range *range = timeline_range_of(timeline, &timeline->work[gap->work]);
         range != timeline->ranges && range->start > middle;
         range = &timeline->ranges[range->parent])
        if (has_any(timeline->names[range->name].text, serving))
            return SIGN_WAITING;
    return SIGN_NONE;
}

/* The gaps of one thread that are followed by its usual step, or those that are not. */
struct pattern {
    int64_t total_ns;
    int64_t count;
    struct spread longer; /* than half the mean, so that noise does not outvote them */
    bool repeats;
    bool regular;
};

static bool precedes_usual_step(const struct timeline *timeline, const struct steps *steps,
                                const struct gap *gap) {
    uint32_t step = timeline->work[gap->work].step;
    return steps->count == 1 || steps->steps[step].kind == steps->usual_kind;
}

static struct pattern *pattern_of(struct keyed *patterns, const struct gap *gap, bool usual) {
    return KEYED(patterns, key_of_pair(gap->thread, usual), struct pattern);
}

static void find_patterns(struct keyed *patterns, const struct timeline *timeline,
                          const struct steps *steps, const struct gap *gaps, size_t count) {
    for (int pass = 0; pass < 2; pass++) {
        for (const struct gap *gap = gaps; gap < gaps + count; gap++) {
            if (gap->cause != CAUSE_HOST || !gap->steady)
                continue;
            int64_t length_ns = gap->time.end - gap->time.start;
            struct pattern *pattern =
                pattern_of(patterns, gap, precedes_usual_step(timeline, steps, gap));
            pattern->total_ns += pass ? 0 : length_ns;
            pattern->count += !pass;
            if (pass && 2 * length_ns >= pattern->total_ns / pattern->count)
                spread_add(&pattern->longer, length_ns);
        }
    }
    FOR_KEYED (struct pattern, pattern, patterns) {
        double median_ns = (double)spread_percentile(&pattern->longer, 0.5);
        pattern->repeats = pattern->longer.count >= LEAST_FOR_PATTERN;
        pattern->regular = pattern->repeats &&
                           (double)spread_deviation(&pattern->longer) < REGULAR_BELOW * median_ns;
        spread_clear(&pattern->longer);
    }
}

static bool is_wait(const struct timeline *timeline, const struct steps *steps,
                    const struct gap *gap, struct keyed *patterns) {
    enum sign sign = sign_of_names(timeline, gap);
    if (sign != SIGN_NONE)
        return sign == SIGN_WAITING;
    bool usual = precedes_usual_step(timeline, steps, gap);
    const struct pattern *pattern = pattern_of(patterns, gap, usual);
    bool ran = gap->sampled_ns && 2 * (gap->cpu_ns + gap->runnable_ns) >= gap->sampled_ns;
    bool before_prefill = steps->source == STEPS_GRAPHS && !usual;
    /* Some servers spin while they wait. */
    if (ran || gap->call_name)
        return before_prefill && pattern->repeats && !pattern->regular;
    return before_prefill || !pattern->regular;
}

void gaps_tell_waits(const struct timeline *timeline, const struct steps *steps, struct gap *gaps,
                     size_t count) {
    AUTO_KEYED struct keyed patterns = {0};
    find_patterns(&patterns, timeline, steps, gaps, count);
    for (struct gap *gap = gaps; gap < gaps + count; gap++) {
        if (gap->cause == CAUSE_HOST && is_wait(timeline, steps, gap, &patterns))
            gap->cause = CAUSE_WAITING;
        /* A thread can be throttled within a call too. */
        else if (gap->cause <= CAUSE_ALLOCATION && gap->sampled_ns &&
                 2 * gap->throttled_ns >= gap->sampled_ns)
            gap->cause = CAUSE_THROTTLED;
    }
}
