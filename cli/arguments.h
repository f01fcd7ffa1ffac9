/* gpuctl's command line. Options are one table (option_table.h), and each verb says which groups it
 * takes. */
#pragma once

#include "gpud.pb-c.h"
#include "listing.h"
#include "rule.h"

enum option_group {
    OPTIONS_DAEMON = 1 << 0,
    OPTIONS_STATE_DIR = 1 << 1,
    OPTIONS_FORMAT = 1 << 2,
    OPTIONS_SESSION = 1 << 3,
    OPTIONS_FILE = 1 << 4,
    OPTIONS_RESULT = 1 << 5,
    OPTIONS_TRACING = 1 << 6,
    OPTIONS_IDLE = 1 << 7,
    OPTIONS_CHOOSING = 1 << 8,
    OPTIONS_FILTERS = 1 << 9,
    OPTIONS_SQL = 1 << 10,
    OPTIONS_REPORT = 1 << 11,
    OPTIONS_DIFF = 1 << 12,
    OPTIONS_EXPORT = 1 << 13,
    OPTIONS_TOP = 1 << 14,
    OPTIONS_HISTORY = 1 << 15,
    OPTIONS_RULE = 1 << 16,
    OPTIONS_SNAPSHOT = 1 << 17,
    OPTIONS_SESSIONS = 1 << 18,
    OPTIONS_MERGE = 1 << 19,
    OPTIONS_NODES = 1 << 20,
    OPTIONS_FLEET_SESSION = 1 << 21,
    OPTIONS_FLEET_START = 1 << 22,
    OPTIONS_CLICKHOUSE = 1 << 23,
    OPTIONS_FLEET_INIT = 1 << 24,
    OPTIONS_FLEET_QUERY = 1 << 25,
    OPTIONS_FLEET_REPORT = 1 << 26,
    OPTIONS_AGENT = 1 << 27, /* none but --help */
    OPTIONS_EXPLAIN = 1 << 28
};

/* Options of gpuctl fleet, which its verbs take apart themselves. */
enum fleet_option {
    FLEET_HOSTS,
    FLEET_HOSTS_FILE,
    FLEET_VIA,
    FLEET_POD,
    FLEET_NAMESPACE,
    FLEET_REMOTE,
    FLEET_PARALLEL,
    FLEET_TIMEOUT,
    FLEET_SESSION,
    FLEET_CLICKHOUSE,
    FLEET_CREDENTIALS,
    FLEET_CA_FILE,
    FLEET_CLUSTER,
    FLEET_KEEP,
    FLEET_OPTION_COUNT
};

/* The formats that only explain has. */
enum drawing {
    DRAWING_NONE,
    DRAWING_DOT,
    DRAWING_SVG
};

#define MAX_SOURCES 10 /* as many as SQLite can attach */
#define MAX_FILTER_PIDS 64
#define NO_LIMIT UINT64_MAX

/* A trace to read: a file, or else a session, or else the caller's latest. */
struct source {
    const char *file;
    uint64_t session;
};

/* No session lasts this long, so a larger time counts from the Unix epoch. */
#define EPOCH_TIMES_FROM INT64_C(1000000000000000000)

/* All zero chooses everything. */
struct filter {
    uint64_t since_ns; /* from the session's start, or the Unix epoch */
    uint64_t until_ns;
    size_t pid_count;
    uint32_t pids[MAX_FILTER_PIDS];
    size_t rank_count;
    uint32_t ranks[MAX_FILTER_PIDS];
    const char *host;
    uint64_t devices; /* a bit for each index */
    const char *range;
    const char *source; /* leaves no event out, but chooses the lines that they are put on */
};

static inline bool filter_is_set(const struct filter *filter) {
    return filter->since_ns || filter->until_ns || filter->pid_count || filter->devices ||
           filter->range || filter->rank_count || filter->host;
}

struct arguments {
    const char *verb;
    const char *socket;
    const char *state_dir;
    enum format format;
    enum drawing drawing; /* if set, it overrides the format */
    size_t source_count;
    struct source sources[MAX_SOURCES];
    struct filter filter;
    bool by_clock;      /* a time was given as a date or an hour */
    bool until_is_hour; /* it was given by the clock, without a date */
    bool history;
    const char *job;
    bool all;
    struct rule rule;
    const char *step;
    uint64_t limit;    /* of rows; 0 if none was given */
    double fail_above; /* percent; negative if none was given */
    const char *to;
    bool schema;
    bool list;
    bool show_sql;
    const char *output;
    bool quiet;
    bool idle;
    bool tree;
    uint64_t gpus; /* a bit for each index */
    const char *match;
    const char *cgroup;
    const char *user;
    size_t pod_count; /* these two are set only by a fleet's agent */
    char **pod_uids;
    const char *fleet[FLEET_OPTION_COUNT]; /* NULL where none was given */
    const char *ncu_csv;
    const char *source_csv;
    const char *kernel;
    const char *metrics;
    bool counters;
    bool instructions;
    bool push;
    uint64_t before_ns; /* these two as the filter's times */
    uint64_t before_until_ns;
    uint64_t interval_ms; /* 0 if none was given; likewise the next */
    uint64_t frames;
    uint64_t duration_ms;
    Gpud__Options tracing;
    /* What is left after the options. */
    int after_dashes; /* how many words follow a --; -1 if there is none */
    int count;
    char **words;
};

struct verb {
    const char *name;
    const char *operands; /* NULL if it takes none */
    const char *summary;
    unsigned options;
    /* Returns the exit status. */
    int (*run)(const struct arguments *arguments);
};

#define ARGUMENTS_PARSED (-1)

/* `argv[0]` is the verb. Returns ARGUMENTS_PARSED, or an exit status after help or an error. */
int arguments_parse(const struct verb *verb, int argc, char **argv, struct arguments *arguments);
/* The words as PIDs, for the caller to free. If one is not, says so and returns NULL. */
uint32_t *arguments_pids(const struct arguments *arguments);
/* A word that is a number is a session, and any other a file. */
struct source source_of_word(const char *word);
