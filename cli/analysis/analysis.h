/* What is worked out from a trace: its timeline, its steps, and why its GPUs were idle.
 * docs/reports.md has the rules in words. */
#pragma once

#include "idle.h"
#include "steps.h"

enum analysis_depth {
    DEPTH_TIMELINE,
    DEPTH_CAUSES /* steps and idle time as well */
};

/* It starts zeroed. */
struct analysis {
    struct timeline *timeline;
    struct steps *steps;
    struct idle *idle;
};

/* `step` is the pattern of --step, or NULL. */
static inline void analysis_find_causes(struct analysis *analysis, const char *step) {
    analysis->steps = steps_find(analysis->timeline, step);
    analysis->idle = idle_explain(analysis->timeline, analysis->steps);
    steps_compare(analysis->steps);
}

static inline void analysis_clear(struct analysis *analysis) {
    idle_free(analysis->idle);
    steps_free(analysis->steps);
    timeline_free(analysis->timeline);
}
