/* gpuctl's command line. Options are one table, and each verb says which groups it takes. */
#pragma once

#include "gpud.pb-c.h"
#include "listing.h"

enum option_group {
    OPTIONS_DAEMON = 1 << 0,
    OPTIONS_STATE_DIR = 1 << 1,
    OPTIONS_FORMAT = 1 << 2,
    OPTIONS_SESSION = 1 << 3,
    OPTIONS_FILE = 1 << 4,
    OPTIONS_RESULT = 1 << 5,
    OPTIONS_TRACING = 1 << 6,
    OPTIONS_IDLE = 1 << 7,
    OPTIONS_CHOOSING = 1 << 8
};

struct arguments {
    const char *verb;
    const char *socket;
    const char *state_dir;
    enum format format;
    uint64_t session;
    const char *file;
    const char *output;
    bool quiet;
    bool idle;
    bool tree;
    uint64_t gpus; /* a bit for each index */
    const char *match;
    const char *cgroup;
    uint64_t duration_ms;
    Gpud__Options tracing;
    /* What is left after the options. */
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
