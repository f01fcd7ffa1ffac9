/* Every option of gpuctl, with the groups of verbs that take it. */
#pragma once

#include "arguments.h"

enum option_id {
    OPTION_OUTPUT = 'o',
    OPTION_QUIET = 'q',
    OPTION_HELP = 'h',
    OPTION_SESSION = 256,
    OPTION_FILE,
    OPTION_FORMAT,
    OPTION_DURATION,
    OPTION_ALL_API_CALLS,
    OPTION_PROFILER_RANGE,
    OPTION_ARGUMENTS,
    OPTION_ALWAYS_RELEASE,
    OPTION_WHEN_FULL,
    OPTION_GRAPHS,
    OPTION_COUNTERS,
    OPTION_INSPECT,
    OPTION_STACKS,
    OPTION_SAMPLE_STACKS,
    OPTION_IDLE,
    OPTION_INTERVAL,
    OPTION_COUNT,
    OPTION_TREE,
    OPTION_GPU,
    OPTION_MATCH,
    OPTION_CGROUP,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_BEFORE,
    OPTION_BEFORE_UNTIL,
    OPTION_PID,
    OPTION_RANK,
    OPTION_HOST,
    OPTION_DEVICE,
    OPTION_RANGE,
    OPTION_STEP,
    OPTION_SOURCE,
    OPTION_HISTORY,
    OPTION_JOB,
    OPTION_LIMIT,
    OPTION_SCHEMA,
    OPTION_LIST,
    OPTION_SHOW_SQL,
    OPTION_FAIL_ABOVE,
    OPTION_TO,
    OPTION_SOCKET,
    OPTION_STATE_DIR,
    OPTION_ALL,
    OPTION_USER,
    OPTION_PUSH,
    OPTION_NCU_CSV,
    OPTION_SOURCE_CSV,
    OPTION_KERNEL,
    OPTION_METRICS,
    OPTION_REPLAY,
    OPTION_INSTRUCTIONS,
    OPTION_TREE_FORMAT,
    OPTION_FLEET,                                   /* plus an enum fleet_option */
    OPTION_RULE = OPTION_FLEET + FLEET_OPTION_COUNT /* plus an enum rule_key */
};

struct option_row {
    enum option_id id;
    unsigned group;
    const char *name;
    const char *value;
    const char *help;
};

/* The last has no name. */
extern const struct option_row option_rows[];

void option_table_print_help(const struct verb *verb);
