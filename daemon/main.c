/* gpud: the command line, start-up and shutdown. */
#include "config.h"
#include "control/housekeeping.h"
#include "control/listener.h"
#include "control/monitor.h"
#include "control/session.h"
#include "control/turns.h"
#include "device/child.h"
#include "endpoint.h"
#include "fleet/pusher.h"
#include "log.h"
#include "metrics/server.h"
#include "query_child.h"
#include "seal.h"
#include "service.h"
#include "symbols/symbols_child.h"
#include "units.h"
#include "watch/watch.h"

#include <getopt.h>
#include <libgen.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define EXIT_USAGE 2

static const char usage[] =
    "Usage: gpud [--config FILE] [--socket PATH] [--state-dir DIR]\n"
    "\n"
    "The gpud GPU profiler's daemon. It runs in the foreground, as root or as a user,\n"
    "until SIGTERM. Use gpuctl to trace with it.\n"
    "\n"
    "  --config FILE    default: " SYSTEM_CONFIG " for root,\n"
    "                   else $XDG_CONFIG_HOME/gpud/gpud.conf\n"
    "  --socket PATH    default: $GPUD_SOCKET, else " SYSTEM_SOCKET " for root,\n"
    "                   else $XDG_RUNTIME_DIR/gpud/gpud.sock\n"
    "  --state-dir DIR  default: " SYSTEM_STATE_DIR " for root, else $XDG_STATE_HOME/gpud\n"
    "  --metrics-listen HOST:PORT\n"
    "                   serve /metrics there, for Prometheus\n"
    "  --fleet-host NAME\n"
    "                   this node's name in ClickHouse\n"
    "  --listen-fd N    serve a socket that is already listening\n"
    "  --attach-socket PATH\n"
    "                   have the service at PATH attach to processes, and not a child\n"
    "  --check          check the configuration, print the settings and exit\n"
    "  --quiet          log only errors\n"
    "  --version, --help\n";

struct arguments {
    const char *config;
    const char *socket;
    const char *state_dir;
    const char *metrics_listen;
    const char *fleet_host;
    int listen_fd;
    bool check;
};

static struct daemon daemon_state;

/* Returns -1 to go on, or the exit status. */
static int parse_arguments(int argc, char **argv, struct arguments *arguments) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"socket", required_argument, NULL, 's'},
        {"state-dir", required_argument, NULL, 'd'},
        {"metrics-listen", required_argument, NULL, 'm'},
        {"fleet-host", required_argument, NULL, 'n'},
        {"listen-fd", required_argument, NULL, 'f'},
        {"attach-socket", required_argument, NULL, 'a'},
        {"check", no_argument, NULL, 'k'},
        {"quiet", no_argument, NULL, 'q'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t number;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'c') {
            arguments->config = optarg;
        } else if (option == 's') {
            arguments->socket = optarg;
        } else if (option == 'd') {
            arguments->state_dir = optarg;
        } else if (option == 'f' && units_parse_count(optarg, INT_MAX, &number) == 0) {
            arguments->listen_fd = (int)number;
        } else if (option == 'a' && *optarg) {
            daemon_state.attach_socket = optarg;
        } else if (option == 'm' && address_is_valid(optarg)) {
            arguments->metrics_listen = optarg;
        } else if (option == 'm') {
            log_error("--metrics-listen is '%s', but must be " ADDRESS_EXAMPLES, optarg);
            return EXIT_USAGE;
        } else if (option == 'n') {
            arguments->fleet_host = optarg;
        } else if (option == 'k') {
            arguments->check = true;
        } else if (option == 'q') {
            log_set_quiet();
        } else if (option == 'V' || option == 'h') {
            fputs(option == 'h' ? usage : "gpud " GPUD_RELEASE "\n", stdout);
            return EXIT_SUCCESS;
        } else {
            log_error("see gpud --help");
            return EXIT_USAGE;
        }
    }
    if (optind == argc)
        return -1;
    log_error("unexpected argument '%s'; see gpud --help", argv[optind]);
    return EXIT_USAGE;
}

static int read_config(const char *named, struct config *config, struct failure *failure) {
    config_defaults(config);
    if (named)
        return config_read(named, config, failure);

    char path[PATH_MAX] = SYSTEM_CONFIG;
    const char *base = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    if (geteuid() != 0 && base && *base)
        snprintf(path, sizeof(path), "%s/gpud/gpud.conf", base);
    else if (geteuid() != 0)
        snprintf(path, sizeof(path), "%s/.config/gpud/gpud.conf", home ? home : "");
    return access(path, F_OK) < 0 ? 0 : config_read(path, config, failure);
}

static int settle_paths(const struct arguments *arguments, struct config *config,
                        struct failure *failure) {
    struct endpoint endpoint;
    endpoint_resolve(&endpoint, arguments->socket);
    bool root = geteuid() == 0;
    if (endpoint.named || !config->socket[0])
        memcpy(config->socket, endpoint.paths[root ? 0 : endpoint.count - 1], PATH_MAX);

    if (arguments->state_dir)
        snprintf(config->state_dir, PATH_MAX, "%s", arguments->state_dir);
    else if (!config->state_dir[0] && root)
        snprintf(config->state_dir, PATH_MAX, SYSTEM_STATE_DIR);
    else if (!config->state_dir[0])
        return catalogue_user_directory(config->state_dir, failure);
    return 0;
}

static int open_socket(const char *path, struct failure *failure) {
    bool root = geteuid() == 0;
    char directory[PATH_MAX];
    snprintf(directory, sizeof(directory), "%s", path);
    /* If this fails, so does listening, with the better message. */
    mkdir(dirname(directory), root ? 0755 : 0700);

    int fd = endpoint_listen(path, root ? 0666 : 0600);
    if (fd >= 0)
        return fd;
    return fail(failure, fd, "cannot listen on %s: %s", path,
                fd == -EADDRINUSE     ? "another daemon is listening there"
                : fd == -ENOTSOCK     ? "a file that is not a socket is in the way"
                : fd == -ENAMETOOLONG ? "a socket's path may have at most 107 bytes"
                : fd == -EACCES || fd == -ENOENT
                    ? "its directory is missing or not writable; name another with --socket"
                    : strerror(-fd));
}

static int prepare_state(struct config *config, struct failure *failure) {
    int r = catalogue_create(config->state_dir, failure);
    if (r < 0)
        return r;
    /* SQLite gives a meaning to some relative names. */
    AUTO_FREE char *absolute = realpath(config->state_dir, NULL);
    if (absolute)
        snprintf(config->state_dir, PATH_MAX, "%s", absolute);

    /* With a full disk this fails, and the daemon is needed to delete sessions. */
    int sealed = seal_abandoned(config->state_dir, failure);
    if (sealed < 0)
        log_error("%s", failure->text);
    else if (sealed)
        log_info("sealed %d interrupted session%s", sealed, sealed == 1 ? "" : "s");
    if (pusher_prepare(config, failure) < 0)
        log_error("%s", failure->text);
    return 0;
}

static void close_handle(uv_handle_t *handle, void *unused) {
    /* Closing a signal's handle would let a second SIGTERM kill us on the way out. */
    if (handle->type == UV_SIGNAL)
        uv_unref(handle);
    else if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void on_sessions_ended(void) {
    housekeeping_stop();
    pusher_stop();
    metrics_server_stop();
    connections_close_all();
    uv_walk(daemon_state.loop, close_handle, NULL);
}

static void on_signal(uv_signal_t *handle, int number) {
    if (daemon_state.stopping)
        return;
    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    daemon_state.stopping = true;
    service_stopping();
    listener_stop();
    sessions_stop_all(on_sessions_ended);
}

static void serve(int listen_fd, int metrics_fd) {
    static uv_signal_t signals[2];
    static const int numbers[] = {SIGTERM, SIGINT};
    daemon_state.loop = uv_default_loop();
    daemon_state.start_ns = monotonic_ns();
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        uv_signal_init(daemon_state.loop, &signals[i]);
        uv_signal_start(&signals[i], on_signal, numbers[i]);
    }
    turns_start(daemon_state.loop);
    monitor_start(&daemon_state);
    listener_start(&daemon_state, listen_fd);
    if (metrics_fd >= 0)
        metrics_server_start(&daemon_state, metrics_fd);
    if (!daemon_state.is_private)
        watch_start(&daemon_state);
    pusher_start(&daemon_state);
    housekeeping_start(&daemon_state);
    service_ready(daemon_state.loop);
    log_info("ready; sessions are in %s", daemon_state.config.state_dir);
    uv_run(daemon_state.loop, UV_RUN_DEFAULT);
}

static void prepare_process(void) {
    /* A full disk or `ulimit -f` must be an error that we report, and not a signal. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(022);
    /* Fixed, or glibc would raise it, and keep what a flood or a session has freed. */
    mallopt(M_MMAP_THRESHOLD, 512 << 10);
    /* Its count of memory takes a lock that all sessions would share. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static int run(struct arguments *arguments, struct failure *failure) {
    struct config *config = &daemon_state.config;
    int r = read_config(arguments->config, config, failure);
    if (r == 0)
        r = settle_paths(arguments, config, failure);
    /* The private daemons of `gpuctl run` read the same file, and must not want the same port, or
     * push. */
    daemon_state.is_private = arguments->listen_fd >= 0;
    if (arguments->metrics_listen || daemon_state.is_private)
        snprintf(config->metrics_listen, ADDRESS_BYTES, "%s",
                 arguments->metrics_listen ? arguments->metrics_listen : "");
    if (arguments->fleet_host)
        snprintf(config->fleet.host, HOST_BYTES, "%s", arguments->fleet_host);
    if (daemon_state.is_private)
        *config->fleet.url = '\0';
    if (r == 0 && arguments->check)
        config_print(config);
    if (r < 0 || arguments->check)
        return r;

    if (*config->cupti_dir && access(config->cupti_dir, X_OK) < 0)
        log_error("cupti_dir is %s, which cannot be read: %m", config->cupti_dir);
    prepare_process();
    int fd = arguments->listen_fd;
    int metrics_fd = -1;
    if (fd < 0)
        r = service_init(&fd, &metrics_fd, failure);
    if (r < 0)
        return r;
    bool own_socket = fd < 0;
    if (own_socket)
        fd = open_socket(config->socket, failure);
    if (fd < 0)
        return fd;

    if (metrics_fd < 0 && *config->metrics_listen) {
        metrics_fd = address_listen(config->metrics_listen, failure);
        r = MIN(metrics_fd, 0);
    }
    if (r == 0)
        r = prepare_state(config, failure);
    if (r == 0 && own_socket)
        log_info("listening on %s", config->socket);
    if (r == 0)
        serve(fd, metrics_fd);
    /* While we still listen, so that the path cannot be a successor's yet. */
    if (own_socket)
        unlink(config->socket);
    return r;
}

int main(int argc, char **argv) {
    if (argc == 4 && strcmp(argv[1], QUERY_CHILD_FLAG) == 0)
        query_child_main(argv[2], strtoull(argv[3], NULL, 10));
    if (argc == 2 && strcmp(argv[1], SYMBOLS_CHILD_FLAG) == 0)
        symbols_child_main();
    driver_child_dispatch(argc, argv);

    struct arguments arguments = {.listen_fd = -1};
    int status = parse_arguments(argc, argv, &arguments);
    if (status >= 0)
        return status;
    struct failure failure;
    if (run(&arguments, &failure) == 0)
        return EXIT_SUCCESS;
    log_error("%s", failure.text);
    return EXIT_FAILURE;
}
