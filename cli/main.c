/* gpuctl: the table of verbs, from which dispatch, help and completion come. */
#include "commands/commands.h"
#include "completion/completion.h"
#include "message.h"
#include "private_daemon.h"

#include <locale.h>
#include <string.h>

#define OPTIONS_READING (OPTIONS_DAEMON | OPTIONS_STATE_DIR)

#define OPTIONS_STUDY (OPTIONS_READING | OPTIONS_SESSION | OPTIONS_FILE | OPTIONS_FILTERS)

#define OPTIONS_FLEET (OPTIONS_NODES | OPTIONS_FORMAT)
#define OPTIONS_ASKING (OPTIONS_CLICKHOUSE | OPTIONS_FLEET_QUERY | OPTIONS_FORMAT)
#define OPTIONS_ONLY_HELP OPTIONS_AGENT
#define FLEET "fleet "

static const struct verb verbs[] = {
    {"run", "[--] COMMAND...", "Trace a command and its children",
     OPTIONS_READING | OPTIONS_RESULT | OPTIONS_TRACING | OPTIONS_IDLE, command_run},
    {"start", "[PID...]",
     "Start tracing running processes, and print the session's id; they need no preparation",
     OPTIONS_DAEMON | OPTIONS_CHOOSING | OPTIONS_TRACING, command_start},
    {"stop", "PID... | --session ID", "End a session, and return once all of it is stored",
     OPTIONS_READING | OPTIONS_CHOOSING | OPTIONS_SESSION | OPTIONS_RESULT, command_stop},
    {"report", "[NAME...] [FILE]",
     "Say why a job is slow, or give one of the ready reports; by default of your latest session",
     OPTIONS_STUDY | OPTIONS_FORMAT | OPTIONS_REPORT | OPTIONS_HISTORY, command_report},
    {"explain", "[PID... | TRACE | -- COMMAND...]",
     "Say why a kernel is slow, down to the source line; by default in your latest session",
     OPTIONS_READING | OPTIONS_SESSION | OPTIONS_FILE | OPTIONS_EXPLAIN, command_explain},
    {"diff", "BEFORE AFTER",
     "Say what got slower between two traces; each is a session's number or a file, or with "
     "--history a job. "
     "With neither, it compares the history from --since on with as long a time before",
     OPTIONS_READING | OPTIONS_FILTERS | OPTIONS_FORMAT | OPTIONS_DIFF | OPTIONS_HISTORY,
     command_diff},
    {"export", "--to FORMAT -o FILE [TRACE]", "Write a trace as a web page, or for another tool",
     OPTIONS_STUDY | OPTIONS_EXPORT, command_export},
    {"sql", "QUERY",
     "Query a session, by default your latest; repeat --session or --file for several, and '-' "
     "reads the query from standard input",
     OPTIONS_STUDY | OPTIONS_FORMAT | OPTIONS_SQL | OPTIONS_HISTORY, command_sql},
    {"merge", "[HOST=]TRACE... -o FILE",
     "Put several sessions or nodes into one trace, in which every view has a host",
     OPTIONS_READING | OPTIONS_MERGE, command_merge},
    {"ps", NULL, "List the processes that use a GPU or have gpud's library",
     OPTIONS_DAEMON | OPTIONS_FORMAT, command_ps},
    {"top", "[gpus|processes|kernels|ranges]",
     "Show the GPUs, their processes, and the top kernels and ranges of those being traced; q ends "
     "it",
     OPTIONS_DAEMON | OPTIONS_FORMAT | OPTIONS_TOP, command_top},
    {"watch", "[add [NAME] | rm NAME | rules | jobs | clear]",
     "Profile jobs all the time, by rules; with no argument it lists both, and clear deletes your "
     "history",
     OPTIONS_DAEMON | OPTIONS_FORMAT | OPTIONS_RULE, command_watch},
    {"snapshot", "[PID...]",
     "Save what flight recorders hold, and print each session's id; by default of all your jobs",
     OPTIONS_DAEMON | OPTIONS_SNAPSHOT | OPTIONS_RESULT, command_snapshot},
    {"doctor", "[PID]", "Say what stands in the way of tracing, and how to mend it",
     OPTIONS_DAEMON | OPTIONS_FORMAT, command_doctor},
    {"sessions", NULL, "List sessions", OPTIONS_READING | OPTIONS_FORMAT | OPTIONS_SESSIONS,
     command_sessions},
    {"status", NULL, "Show the daemon's health", OPTIONS_DAEMON | OPTIONS_FORMAT, command_status},
    {"rm", "ID...", "Delete sessions", OPTIONS_READING, command_rm},
    {"push", "[ID...]", "Have the daemon push whole sessions to ClickHouse; by default your latest",
     OPTIONS_DAEMON, command_push},
    {"completion", "bash|zsh|fish", "Print the script with which a shell completes gpuctl's words",
     OPTIONS_ONLY_HELP, command_completion},
    {FLEET "ps", NULL, "List the GPU processes of many nodes", OPTIONS_FLEET, command_fleet_ps},
    {FLEET "start", NULL,
     "Start tracing them at one moment; with -o it waits for the end, and saves one trace",
     OPTIONS_FLEET | OPTIONS_TRACING | OPTIONS_FLEET_START | OPTIONS_MERGE, command_fleet_start},
    {FLEET "stop", NULL, "End their sessions; by default those of your latest fleet session",
     OPTIONS_FLEET | OPTIONS_FLEET_SESSION | OPTIONS_MERGE, command_fleet_stop},
    {FLEET "pull", NULL,
     "Fetch their sessions into one trace; by default those of your latest fleet session",
     OPTIONS_FLEET | OPTIONS_FLEET_SESSION | OPTIONS_MERGE, command_fleet_pull},
    {FLEET "push", NULL,
     "Have them push whole sessions to ClickHouse; by default those of your latest fleet session",
     OPTIONS_FLEET | OPTIONS_FLEET_SESSION, command_fleet_push},
    {FLEET "init", NULL,
     "Make the tables in ClickHouse; give every server's URL, and run it again after adding one",
     OPTIONS_CLICKHOUSE | OPTIONS_FLEET_INIT, command_fleet_init},
    {FLEET "report", "[NAME...]",
     "Name slow ranks, and say where the fleet's GPU hours go; from ClickHouse",
     OPTIONS_ASKING | OPTIONS_FLEET_REPORT, command_fleet_report},
    {FLEET "sql", "QUERY", "Query ClickHouse; '-' reads the query from standard input",
     OPTIONS_ASKING, command_fleet_sql},
    {FLEET "expire", NULL,
     "Delete old data from a ClickHouse that cannot do so itself; give every server's URL",
     OPTIONS_CLICKHOUSE, command_fleet_expire},
    {FLEET "agent", NULL, "Serve gpuctl fleet on a node, which runs this itself", OPTIONS_AGENT,
     command_fleet_agent},
    {NULL},
};

static void print_verbs(FILE *out, const char *lead) {
    for (size_t i = 0; verbs[i].name; i++)
        if (strncmp(verbs[i].name, lead, strlen(lead)) == 0)
            fprintf(out, "  %-13s %.*s\n", verbs[i].name, (int)strcspn(verbs[i].summary, ";"),
                    verbs[i].summary);
}

static int print_fleet_help(bool asked) {
    FILE *out = asked ? stdout : stderr;
    fputs("Usage: gpuctl fleet VERB [OPTION...] [ARGUMENT...]\n\n", out);
    print_verbs(out, FLEET);
    fputs("\nFor a start:\n  gpuctl fleet start --hosts 'gpu[01-16]' --duration 10s -o job.db\n  "
          "gpuctl report stragglers job.db\n",
          out);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static void print_help(FILE *out) {
    fputs("Usage: gpuctl VERB [OPTION...] [ARGUMENT...]\n\n"
          "Trace GPU programs, and find out why they are slow.\n\n",
          out);
    print_verbs(out, "");
    fputs("\ngpuctl VERB --help shows a verb's options. For a start:\n"
          "  gpuctl run -- python train.py\n"
          "  gpuctl report\n"
          "  gpuctl sql 'SELECT range_name, sum(duration_ns) FROM kernels GROUP BY 1'\n",
          out);
}

/* `gpuctl --socket PATH ps` is what people type, so the verb is moved in front of that option. */
static void bring_verb_forward(int argc, char **argv) {
    int at = 1;
    while (at < argc && strncmp(argv[at], "--socket", strlen("--socket")) == 0)
        at += strchr(argv[at], '=') ? 1 : 2;
    if (at >= argc)
        return;
    char *verb = argv[at];
    memmove(argv + 2, argv + 1, (size_t)(at - 1) * sizeof(char *));
    argv[1] = verb;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--complete") == 0) {
        completion_offer(verbs, argc - 2, argv + 2);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--private-daemon") == 0)
        return private_daemon_keep(argv[2]);
    bring_verb_forward(argc, argv);
    if ((argc == 3 || argc == 4) && strcmp(argv[1], "help") == 0) {
        memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof(char *));
        argv[argc - 1] = "--help";
    }
    const char *name = argv[1];
    if (asks_for_help(name)) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        puts("gpuctl " GPUD_RELEASE);
        return EXIT_SUCCESS;
    }
    char two_words[64];
    if (strcmp(name, "fleet") == 0) {
        if (argc < 3 || *argv[2] == '-' || asks_for_help(argv[2]))
            return print_fleet_help(argc > 2 && asks_for_help(argv[2]));
        snprintf(two_words, sizeof(two_words), FLEET "%s", argv[2]);
        name = two_words;
        argc--;
        argv++;
    }
    for (size_t i = 0; verbs[i].name; i++) {
        if (strcmp(name, verbs[i].name) != 0)
            continue;
        struct arguments arguments;
        int status = arguments_parse(&verbs[i], argc - 1, argv + 1, &arguments);
        return status == ARGUMENTS_PARSED ? verbs[i].run(&arguments) : status;
    }
    return say_usage(NULL, "there is no verb '%s'", name);
}

int main(int argc, char **argv) {
    /* For the widths of characters. Traces are UTF-8 whatever the user's locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    /* For the Python package, whose process may ignore SIGCHLD and so never learn our status: a
     * success ends standard error with a NUL. */
    bool confirms = argc > 1 && strcmp(argv[1], "--confirm") == 0;
    int status = confirms ? dispatch(argc - 1, argv + 1) : dispatch(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
        say("cannot write the output: %m");
        return EXIT_FAILURE;
    }
    if (confirms && status == EXIT_SUCCESS)
        fputc('\0', stderr);
    return status;
}
