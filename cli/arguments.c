#include "arguments.h"

#include "clock_time.h"
#include "frame.h"
#include "message.h"
#include "units.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <string.h>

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
    OPTION_IDLE,
    OPTION_INTERVAL,
    OPTION_COUNT,
    OPTION_TREE,
    OPTION_GPU,
    OPTION_MATCH,
    OPTION_CGROUP,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_PID,
    OPTION_DEVICE,
    OPTION_RANGE,
    OPTION_STEP,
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
    OPTION_RULE /* plus an enum rule_key */
};

static const struct option_row {
    enum option_id id;
    unsigned group;
    const char *name;
    const char *value;
    const char *help;
} rows[] = {
    {OPTION_RULE + RULE_USER, OPTIONS_RULE, "user", "USER", "only this user's processes"},
    {OPTION_RULE + RULE_CGROUP, OPTIONS_RULE, "cgroup", "PATH",
     "only those in this cgroup or below it"},
    {OPTION_RULE + RULE_COMMAND, OPTIONS_RULE, "command", "TEXT",
     "only those whose command line has this; * matches anything"},
    {OPTION_RULE + RULE_IGNORE, OPTIONS_RULE, "ignore", NULL,
     "leave them alone, whatever other rules say"},
    {OPTION_RULE + RULE_ATTACH, OPTIONS_RULE, "attach", NULL,
     "attach to those that do not have gpud's library"},
    {OPTION_RULE + RULE_BUDGET, OPTIONS_RULE, "budget", "N%",
     "what the windows may cost a job; 0.4% by default"},
    {OPTION_RULE + RULE_WINDOW, OPTIONS_RULE, "window", "TIME", "how long each is; 1s by default"},
    {OPTION_RULE + RULE_RECORD, OPTIONS_RULE, "record", "TIME",
     "trace all the time, and keep this much; beyond the budget"},
    {OPTION_RULE + RULE_OVERRUN, OPTIONS_RULE, "overrun", "RANGE=TIME",
     "save that when such a range lasts longer"},
    {OPTION_JOB, OPTIONS_SNAPSHOT, "job", "NAME", "only these jobs; * matches anything"},
    {OPTION_ALL, OPTIONS_SESSIONS, "all", NULL, "with the windows of watch"},
    {OPTION_OUTPUT, OPTIONS_RESULT, "output", "FILE",
     "save the trace; %h, %p, %j, %r are host, PID, job, rank"},
    {OPTION_QUIET, OPTIONS_RESULT, "quiet", NULL, "of the summary, print only losses and warnings"},
    {OPTION_TO, OPTIONS_EXPORT, "to", "FORMAT", "html, perfetto, kineto, nsys, pprof or folded"},
    {OPTION_OUTPUT, OPTIONS_EXPORT, "output", "FILE",
     "where to write, or -; %h, %p, %j, %r are host, PID, job, rank"},
    {OPTION_LIST, OPTIONS_REPORT, "list", NULL, "name the reports"},
    {OPTION_SHOW_SQL, OPTIONS_REPORT, "show-sql", NULL, "print a report's query, for gpuctl sql"},
    {OPTION_SCHEMA, OPTIONS_SQL, "schema", NULL, "list the views and tables, with their columns"},
    {OPTION_FAIL_ABOVE, OPTIONS_DIFF, "fail-above", "N%",
     "exit with 1 if something got slower by more than this"},
    {OPTION_INTERVAL, OPTIONS_TOP, "interval", "TIME",
     "between views, from 500ms to 1h; 1s by default"},
    {OPTION_COUNT, OPTIONS_TOP, "count", "N", "end after this many; 1 unless on a terminal"},
    {OPTION_LIMIT, OPTIONS_TOP, "limit", "N|all",
     "of kernels, and of ranges; a table has 8 by default"},
    {OPTION_LIMIT, OPTIONS_REPORT | OPTIONS_DIFF, "limit", "N|all",
     "show this many rows; a table has 25 by default"},
    {OPTION_SESSION, OPTIONS_SESSION, "session", "ID", "this session"},
    {OPTION_FILE, OPTIONS_FILE, "file", "FILE", "a trace saved with -o"},
    {OPTION_FORMAT, OPTIONS_FORMAT, "format", "FORMAT", "table (the default), csv or json"},
    {OPTION_SINCE, OPTIONS_FILTERS, "since", "TIME",
     "only from then: 03:00, or 2.5s into the session, or in the history 2h ago"},
    {OPTION_UNTIL, OPTIONS_FILTERS, "until", "TIME", "only until then"},
    {OPTION_HISTORY, OPTIONS_HISTORY, "history", NULL,
     "read the history of watch, and not a trace"},
    {OPTION_JOB, OPTIONS_HISTORY, "job", "NAME", "the history of these jobs; * matches anything"},
    {OPTION_PID, OPTIONS_FILTERS, "pid", "N[,N...]", "only these processes"},
    {OPTION_DEVICE, OPTIONS_FILTERS, "device", "N[,N...]", "only these GPUs"},
    {OPTION_RANGE, OPTIONS_FILTERS, "range", "NAME",
     "only what was launched within these ranges; * matches anything"},
    {OPTION_STEP, OPTIONS_FILTERS, "step", "NAME",
     "the range that is one step; * matches anything"},
    {OPTION_TREE, OPTIONS_CHOOSING, "tree", NULL,
     "the GPU processes among these and all below them"},
    {OPTION_GPU, OPTIONS_CHOOSING, "gpu", "N[,N...]",
     "the processes on these GPUs, numbered as by nvidia-smi"},
    {OPTION_MATCH, OPTIONS_CHOOSING, "match", "REGEX",
     "the GPU processes whose command line has a match"},
    {OPTION_CGROUP, OPTIONS_CHOOSING, "cgroup", "PATH",
     "the GPU processes in this cgroup or below it"},
    {OPTION_DURATION, OPTIONS_TRACING, "duration", "TIME",
     "stop tracing after this long, such as 10s"},
    {OPTION_ALL_API_CALLS, OPTIONS_TRACING, "all-api-calls", NULL,
     "record every CUDA call, at a higher cost"},
    {OPTION_PROFILER_RANGE, OPTIONS_TRACING, "profiler-range", NULL,
     "record only between cudaProfilerStart and cudaProfilerStop"},
    {OPTION_ARGUMENTS, OPTIONS_TRACING, "arguments", NULL,
     "store each command's arguments, which may hold secrets"},
    {OPTION_ALWAYS_RELEASE, OPTIONS_TRACING, "always-release", NULL,
     "release CUPTI promptly afterwards, even after 32 times"},
    {OPTION_WHEN_FULL, OPTIONS_TRACING, "when-full", "HOW",
     "if the daemon falls behind: drop (the default), or wait"},
    {OPTION_GRAPHS, OPTIONS_TRACING, "graphs", "HOW",
     "time CUDA graphs by node (the default), or whole"},
    {OPTION_COUNTERS, OPTIONS_TRACING, "counters", "RATE",
     "sample the GPUs' counters, such as at 1kHz; at most 10kHz"},
    {OPTION_IDLE, OPTIONS_IDLE, "idle", NULL, "trace nothing now; prepare it for gpuctl start"},
    {OPTION_SOCKET, OPTIONS_DAEMON, "socket", "PATH",
     "the daemon's socket, in place of $GPUD_SOCKET"},
    {OPTION_STATE_DIR, OPTIONS_STATE_DIR, "state-dir", "DIR",
     "use the sessions in DIR, and no running daemon"},
    {OPTION_HELP, ~0U, "help", NULL, "show this"},
};

static void print_help(const struct verb *verb) {
    printf("Usage: gpuctl %s [OPTION...]%s%s\n\n%s.\n\n", verb->name, verb->operands ? " " : "",
           verb->operands ? verb->operands : "", verb->summary);
    for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
        if (!(row->group & verb->options))
            continue;
        char letter[8] = "    ";
        char spelling[48];
        if (row->id < OPTION_SESSION)
            snprintf(letter, sizeof(letter), "-%c, ", (char)row->id);
        snprintf(spelling, sizeof(spelling), "%s--%s %s", letter, row->name,
                 row->value ? row->value : "");
        printf("  %-24s %s\n", spelling, row->help);
    }
}

/* Gives `add` each number of a list with commas. It says whether it takes that one. */
static bool add_numbers(const char *list, bool (*add)(void *target, uint64_t number),
                        void *target) {
    for (char *end;; list = end + 1) {
        list += strspn(list, " ");
        uint64_t number = strtoull(list, &end, 10);
        if (*list < '0' || *list > '9' || !add(target, number))
            return false;
        end += strspn(end, " ");
        if (*end != ',')
            return !*end;
    }
}

static bool add_gpu(void *gpus, uint64_t index) {
    if (index < 64)
        *(uint64_t *)gpus |= UINT64_C(1) << index;
    return index < 64;
}

static bool add_pid(void *target, uint64_t pid) {
    struct filter *filter = target;
    if (pid > INT_MAX || filter->pid_count == MAX_FILTER_PIDS)
        return false;
    filter->pids[filter->pid_count++] = (uint32_t)pid;
    return true;
}

static bool add_source(struct arguments *arguments, struct source source) {
    if (arguments->source_count == MAX_SOURCES)
        return false;
    arguments->sources[arguments->source_count++] = source;
    return true;
}

static bool add_session(void *arguments, uint64_t id) {
    return id && id <= INT64_MAX && add_source(arguments, (struct source){.session = id});
}

static bool parse_rate(const char *text, uint32_t *hz) {
    char *end;
    double rate = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return false;
    end += strspn(end, " ");
    if (*end == 'k' || *end == 'K') {
        rate *= 1000;
        end++;
    }
    if ((*end && strcasecmp(end, "Hz") != 0) || rate < MIN_COUNTERS_HZ || rate > MAX_COUNTERS_HZ)
        return false;
    *hz = (uint32_t)lround(rate);
    return true;
}

static const char *set_once(const char **option, const char *value) {
    bool repeated = *option != NULL;
    *option = value;
    return repeated ? "given only once" : *value ? NULL : "some text";
}

static bool choose(const char *value, const char *off, const char *on, protobuf_c_boolean *option) {
    *option = strcasecmp(value, on) == 0;
    return *option || strcasecmp(value, off) == 0;
}

#define DAY_NS (86400 * NS_PER_S)
#define GPU_EXAMPLES "GPUs' numbers below 64, such as 0 or 0,1"
#define TIME_EXAMPLES                                                                \
    "a time with a unit, such as 2.5s or 2h; or one by the clock, such as 03:00 or " \
    "2026-03-01T03:00; or a start_ns from SQL"

static bool parse_time(const char *text, uint64_t *time_ns, bool *by_clock) {
    if (units_parse_time(text, time_ns) == 0)
        return true;
    *by_clock = true;
    return clock_time_parse(text, time(NULL), time_ns);
}

/* Both return NULL, or what the value should have been. */
static const char *apply_to_reading(enum option_id id, const char *value,
                                    struct arguments *arguments) {
    struct filter *filter = &arguments->filter;
    switch (id) {
    case OPTION_SINCE:
        return parse_time(value, &filter->since_ns, &arguments->by_clock) ? NULL : TIME_EXAMPLES;
    case OPTION_UNTIL:
        arguments->until_is_hour = strcspn(value, ":") <= 2 && strchr(value, ':');
        return !parse_time(value, &filter->until_ns, &arguments->by_clock) ? TIME_EXAMPLES
               : filter->until_ns                                          ? NULL
                                                                           : "above zero";
    case OPTION_PID:
        return add_numbers(value, add_pid, filter) ? NULL
                                                   : "at most 64 PIDs, such as 4242 or 4242,4243";
    case OPTION_DEVICE:
        return add_numbers(value, add_gpu, &filter->devices) ? NULL : GPU_EXAMPLES;
    case OPTION_RANGE:
        return set_once(&filter->range, value);
    case OPTION_STEP:
        return set_once(&arguments->step, value);
    case OPTION_JOB:
        return set_once(&arguments->job, value);
    case OPTION_TO:
        return set_once(&arguments->to, value);
    case OPTION_LIMIT:
        arguments->limit = NO_LIMIT;
        return strcasecmp(value, "all") == 0 ||
                       units_parse_count(value, INT64_MAX, &arguments->limit) == 0
                   ? NULL
                   : "a number above zero, or all";
    case OPTION_FAIL_ABOVE:
        return units_parse_percent(value, &arguments->fail_above) == 0
                   ? NULL
                   : "a percentage with its sign, such as 5%";
    default:
        arguments->schema |= id == OPTION_SCHEMA;
        arguments->history |= id == OPTION_HISTORY;
        arguments->list |= id == OPTION_LIST;
        arguments->show_sql |= id == OPTION_SHOW_SQL;
        return NULL;
    }
}

static const char *apply_to_rule(enum rule_key key, const char *value, struct rule *rule) {
    return value && *rule->texts[key] ? "given only once"
                                      : rule_set(rule, key, value ? value : "yes");
}

static const char *apply(const struct option_row *row, const char *value,
                         struct arguments *arguments) {
    enum option_id id = row->id;
    if (id >= OPTION_SINCE && id <= OPTION_TO)
        return apply_to_reading(id, value, arguments);
    if (id >= OPTION_RULE)
        return apply_to_rule((enum rule_key)(id - OPTION_RULE), value, &arguments->rule);
    static const char *const formats[] = {"table", "csv", "json"};
    switch (id) {
    case OPTION_OUTPUT:
        arguments->output = value;
        return *value && (row->group == OPTIONS_EXPORT || strcmp(value, "-") != 0)
                   ? NULL
                   : "a file's name";
    case OPTION_SESSION:
        return add_numbers(value, add_session, arguments) ? NULL
               : arguments->source_count == MAX_SOURCES
                   ? "one of at most 10 traces"
                   : "a session's number, as gpuctl sessions shows it";
    case OPTION_FORMAT:
        for (arguments->format = 0; arguments->format < ARRAY_SIZE(formats); arguments->format++)
            if (strcasecmp(value, formats[arguments->format]) == 0)
                return NULL;
        return "table, csv or json";
    case OPTION_DURATION:
        return units_parse_duration(value, &arguments->duration_ms) < 0 ? DURATION_EXAMPLES : NULL;
    case OPTION_INTERVAL:
        return units_parse_duration(value, &arguments->interval_ms) == 0 &&
                       arguments->interval_ms >= 500 && arguments->interval_ms <= 3600000
                   ? NULL
                   : "a duration from 500ms to 1h, such as 2s";
    case OPTION_COUNT:
        return units_parse_count(value, INT64_MAX, &arguments->frames) < 0 ? "a number above zero"
                                                                           : NULL;
    case OPTION_GPU:
        return add_numbers(value, add_gpu, &arguments->gpus) ? NULL : GPU_EXAMPLES;
    case OPTION_WHEN_FULL:
        return choose(value, "drop", "wait", &arguments->tracing.wait_when_full) ? NULL
                                                                                 : "drop or wait";
    case OPTION_GRAPHS:
        return choose(value, "node", "whole", &arguments->tracing.whole_graphs) ? NULL
                                                                                : "node or whole";
    case OPTION_COUNTERS:
        return parse_rate(value, &arguments->tracing.counters_hz)
                   ? NULL
                   : "a rate from 10Hz to 10kHz, such as 1kHz";
    case OPTION_MATCH:
        return set_once(&arguments->match, value);
    case OPTION_CGROUP:
        return set_once(&arguments->cgroup, value);
    case OPTION_FILE:
        if (!add_source(arguments, (struct source){value}))
            return "one of at most 10 traces";
        break;
    case OPTION_SOCKET:
        arguments->socket = value;
        break;
    case OPTION_STATE_DIR:
        arguments->state_dir = value;
        break;
    default:
        arguments->quiet |= id == OPTION_QUIET;
        arguments->all |= id == OPTION_ALL;
        arguments->tree |= id == OPTION_TREE;
        arguments->idle |= id == OPTION_IDLE;
        arguments->tracing.all_api_calls |= id == OPTION_ALL_API_CALLS;
        arguments->tracing.profiler_range |= id == OPTION_PROFILER_RANGE;
        arguments->tracing.always_release |= id == OPTION_ALWAYS_RELEASE;
        arguments->tracing.arguments |= id == OPTION_ARGUMENTS;
        return NULL;
    }
    return *value ? NULL : "a path";
}

static const struct option_row *find_row(const struct verb *verb, int id) {
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if ((int)rows[i].id == id && rows[i].group & verb->options)
            return &rows[i];
    return NULL;
}

/* A query may begin with SQL comments, which look like options. */
static void skip_leading_comments(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        while (strncmp(argv[i], "--", 2) == 0 && strchr(argv[i], '\n'))
            argv[i] = strchr(argv[i], '\n') + 1;
}

int arguments_parse(const struct verb *verb, int argc, char **argv, struct arguments *arguments) {
    struct option options[ARRAY_SIZE(rows) + 1] = {0};
    size_t count = 0;
    for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++)
        if (row->group & verb->options)
            options[count++] = (struct option){row->name, row->value != NULL, NULL, (int)row->id};

    *arguments =
        (struct arguments){.verb = verb->name, .fail_above = -1, .tracing = GPUD__OPTIONS__INIT};
    rule_init(&arguments->rule);
    if (verb->options & OPTIONS_SQL)
        skip_leading_comments(argc, argv);
    /* What follows a command to run is that command's. */
    const char *letters = verb->options & OPTIONS_IDLE ? "+:o:qh" : ":o:qh";
    for (int id; (id = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        const struct option_row *row = find_row(verb, id);
        if (id == ':')
            return say_usage(verb->name, "%s needs a value", argv[optind - 1]);
        if (!row && (id != '?' || (optopt && optopt < OPTION_SESSION)))
            return say_usage(verb->name, "%s has no option -%c", verb->name,
                             id == '?' ? optopt : id);
        if (!row)
            return say_usage(verb->name, "%s has no option %s", verb->name, argv[optind - 1]);
        if (id == OPTION_HELP) {
            print_help(verb);
            return EXIT_SUCCESS;
        }
        const char *expected = apply(row, optarg, arguments);
        if (expected)
            return say_usage(verb->name, "--%s is '%s', but must be %s", row->name, optarg,
                             expected);
    }
    /* At 03:05, "--since 03:00 --until 03:10" does not mean yesterday's 03:10. */
    struct filter *filter = &arguments->filter;
    if (arguments->until_is_hour && filter->until_ns + DAY_NS / 2 < filter->since_ns)
        filter->until_ns += DAY_NS;
    arguments->count = argc - optind;
    arguments->words = argv + optind;
    if (arguments->count && !verb->operands)
        return say_usage(verb->name, "unexpected argument '%s'", arguments->words[0]);
    if (arguments->source_count > 1 && !(verb->options & OPTIONS_SQL))
        return say_usage(verb->name, "%s takes one session or file", verb->name);
    if (arguments->source_count == 1 && arguments->sources[0].file && arguments->state_dir)
        return say_usage(verb->name, "give --file, or --session and --state-dir, but not both");
    return ARGUMENTS_PARSED;
}

uint32_t *arguments_pids(const struct arguments *arguments) {
    uint32_t *pids = must(calloc((size_t)arguments->count + 1, sizeof(*pids)));
    for (int i = 0; i < arguments->count; i++) {
        uint64_t pid;
        if (units_parse_count(arguments->words[i], INT_MAX, &pid) < 0) {
            say_usage(arguments->verb, "'%s' is not a PID", arguments->words[i]);
            free(pids);
            return NULL;
        }
        pids[i] = (uint32_t)pid;
    }
    return pids;
}

struct source source_of_word(const char *word) {
    struct source source = {word};
    if (units_parse_count(word, INT64_MAX, &source.session) == 0)
        source.file = NULL;
    return source;
}
