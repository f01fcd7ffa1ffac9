#include "arguments.h"

#include "clock_time.h"
#include "frame.h"
#include "message.h"
#include "option_table.h"
#include "units.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#define MAX_OPTIONS 64 /* of one verb */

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

static bool add_rank(void *target, uint64_t rank) {
    struct filter *filter = target;
    if (rank > INT_MAX || filter->rank_count == MAX_FILTER_PIDS)
        return false;
    filter->ranks[filter->rank_count++] = (uint32_t)rank;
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
    case OPTION_BEFORE_UNTIL:
        return parse_time(value, &arguments->before_until_ns, &arguments->by_clock) ? NULL
                                                                                    : TIME_EXAMPLES;
    case OPTION_BEFORE:
        return parse_time(value, &arguments->before_ns, &arguments->by_clock) ? NULL
                                                                              : TIME_EXAMPLES;
    case OPTION_UNTIL:
        arguments->until_is_hour = strcspn(value, ":") <= 2 && strchr(value, ':');
        return !parse_time(value, &filter->until_ns, &arguments->by_clock) ? TIME_EXAMPLES
               : filter->until_ns                                          ? NULL
                                                                           : "above zero";
    case OPTION_PID:
        return add_numbers(value, add_pid, filter) ? NULL
                                                   : "at most 64 PIDs, such as 4242 or 4242,4243";
    case OPTION_RANK:
        return add_numbers(value, add_rank, filter) ? NULL : "at most 64 ranks, such as 0 or 0,5";
    case OPTION_HOST:
        return set_once(&filter->host, value);
    case OPTION_DEVICE:
        return add_numbers(value, add_gpu, &filter->devices) ? NULL
               : strchr(value, ':') ? "a number; for HOST:0, give --host HOST --device 0"
                                    : GPU_EXAMPLES;
    case OPTION_RANGE:
        return set_once(&filter->range, value);
    case OPTION_SOURCE:
        return set_once(&arguments->filter.source, value);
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

static bool parse_format(const char *value, enum format *format) {
    static const char *const formats[] = {"table", "csv", "json"};
    for (*format = 0; *format < ARRAY_SIZE(formats); (*format)++)
        if (strcasecmp(value, formats[*format]) == 0)
            return true;
    return false;
}

static bool parse_interval(const char *value, uint32_t *interval) {
    uint64_t count;
    if (units_parse_count(value, MAX_STACK_INTERVAL, &count) < 0)
        return false;
    *interval = (uint32_t)count;
    return true;
}

static bool parse_inspection(const char *value, Gpud__Inspection *inspection) {
    protobuf_c_boolean samples;
    if (!choose(value, "ranges", "samples", &samples))
        return false;
    *inspection = samples ? GPUD__INSPECTION__INSPECT_SAMPLES : GPUD__INSPECTION__INSPECT_RANGES;
    return true;
}

static const char *apply_to_explain(enum option_id id, const char *value,
                                    struct arguments *arguments) {
    switch (id) {
    case OPTION_NCU_CSV:
        return set_once(&arguments->ncu_csv, value);
    case OPTION_SOURCE_CSV:
        return set_once(&arguments->source_csv, value);
    case OPTION_KERNEL:
        return set_once(&arguments->kernel, value);
    case OPTION_METRICS:
        return set_once(&arguments->metrics, value);
    case OPTION_REPLAY:
        arguments->counters = true;
        return NULL;
    case OPTION_INSTRUCTIONS:
        arguments->instructions = true;
        return NULL;
    default:
        arguments->drawing = strcasecmp(value, "dot") == 0   ? DRAWING_DOT
                             : strcasecmp(value, "svg") == 0 ? DRAWING_SVG
                                                             : DRAWING_NONE;
        if (arguments->drawing || strcasecmp(value, "text") == 0)
            value = "table";
        return parse_format(value, &arguments->format) ? NULL : "text, json, csv, dot or svg";
    }
}

static const char *apply(const struct option_row *row, const char *value,
                         struct arguments *arguments) {
    enum option_id id = row->id;
    if (id >= OPTION_SINCE && id <= OPTION_TO)
        return apply_to_reading(id, value, arguments);
    if (id >= OPTION_RULE)
        return apply_to_rule((enum rule_key)(id - OPTION_RULE), value, &arguments->rule);
    if (id >= OPTION_FLEET)
        return set_once(&arguments->fleet[id - OPTION_FLEET], value);
    if (id >= OPTION_NCU_CSV)
        return apply_to_explain(id, value, arguments);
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
        return parse_format(value, &arguments->format) ? NULL : "table, csv or json";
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
    case OPTION_STACKS:
        arguments->tracing.stack_interval = MAX(arguments->tracing.stack_interval, 1);
        return NULL;
    case OPTION_SAMPLE_STACKS:
        return parse_interval(value, &arguments->tracing.stack_interval)
                   ? NULL
                   : "a number from 1 to 1000000, such as 100";
    case OPTION_INSPECT:
        return parse_inspection(value, &arguments->tracing.inspection) ? NULL : "ranges or samples";
    case OPTION_COUNTERS:
        return parse_rate(value, &arguments->tracing.counters_hz)
                   ? NULL
                   : "a rate from 10Hz to 10kHz, such as 1kHz";
    case OPTION_MATCH:
        return set_once(&arguments->match, value);
    case OPTION_USER:
        return set_once(&arguments->user, value);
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
        arguments->push |= id == OPTION_PUSH;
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
    for (const struct option_row *row = option_rows; row->name; row++)
        if ((int)row->id == id && row->group & verb->options)
            return row;
    return NULL;
}

/* A query may begin with SQL comments, which look like options. */
static void skip_leading_comments(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        while (strncmp(argv[i], "--", 2) == 0 && strchr(argv[i], '\n'))
            argv[i] = strchr(argv[i], '\n') + 1;
}

int arguments_parse(const struct verb *verb, int argc, char **argv, struct arguments *arguments) {
    struct option options[MAX_OPTIONS + 1] = {0};
    size_t count = 0;
    for (const struct option_row *row = option_rows; row->name; row++)
        if (row->group & verb->options && count < MAX_OPTIONS)
            options[count++] = (struct option){row->name, row->value != NULL, NULL, (int)row->id};

    *arguments =
        (struct arguments){.verb = verb->name, .fail_above = -1, .tracing = GPUD__OPTIONS__INIT};
    rule_init(&arguments->rule);
    arguments->after_dashes = -1;
    for (int i = argc - 1; i > 0; i--)
        if (strcmp(argv[i], "--") == 0)
            arguments->after_dashes = argc - 1 - i;
    if (verb->options & (OPTIONS_SQL | OPTIONS_FLEET_QUERY))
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
        if (!row && optopt == OPTION_STACKS)
            return say_usage(verb->name,
                             "--stacks takes no value; --sample-stacks N takes one in N");
        if (!row)
            return say_usage(verb->name, "%s has no option %s", verb->name, argv[optind - 1]);
        if (id == OPTION_HELP) {
            option_table_print_help(verb);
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
    if (arguments->tracing.inspection && arguments->tracing.profiler_range)
        return say_usage(
            verb->name,
            "--inspect covers the whole session, so it cannot go with --profiler-range");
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
