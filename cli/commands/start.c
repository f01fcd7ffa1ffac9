#include "commands.h"

#include "daemon_link.h"
#include "message.h"

#include <inttypes.h>
#include <string.h>

#define LAUNCH_PATIENCE_NS (500 * NS_PER_MS)

/* `separator` ends the file's entries, one of which must hold both texts. */
static bool mentions(uint32_t pid, const char *name, int separator, const char *first,
                     const char *second) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%" PRIu32 "/%s", pid, name);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *entry = NULL;
    size_t size = 0;
    while (file && getdelim(&entry, &size, separator, file) > 0)
        if (strstr(entry, first) && strstr(entry, second))
            return true;
    return false;
}

/* Whether it will connect by itself. Read here and not by the daemon, since these files can block.
 */
static bool is_prepared(uint32_t pid) {
    /* After `gpuctl run --idle ... &`, the shell can get here before the command has begun. */
    int64_t deadline_ns = monotonic_ns() + LAUNCH_PATIENCE_NS;
    while (!mentions(pid, "maps", '\n', "/libgpud.so", "") &&
           !mentions(pid, "environ", '\0', "_INJECTION64_PATH=", "libgpud.so")) {
        if (monotonic_ns() > deadline_ns)
            return false;
        nap_ns(20 * NS_PER_MS);
    }
    return true;
}

static bool is_connected(const Gpud__ProcessList *list, uint32_t pid) {
    for (size_t i = 0; i < list->n_processes; i++)
        if (list->processes[i]->pid == pid)
            return true;
    return false;
}

static int check_prepared(struct daemon_link *link, const Gpud__StartRequest *start,
                          struct failure *failure) {
    Gpud__ProcessesRequest request = GPUD__PROCESSES_REQUEST__INIT;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    int r = daemon_link_call(link, MESSAGE(PROCESSES_REQUEST, processes_request, &request),
                             GPUD__MESSAGE__BODY_PROCESS_LIST, &reply, NULL, failure);
    for (size_t i = 0; i < start->n_pids && r == 0; i++)
        if (!is_connected(reply->process_list, start->pids[i]) && !is_prepared(start->pids[i]))
            r = fail(failure, -ENOTCONN,
                     "process %" PRIu32
                     " does not have libgpud.so; start it with gpuctl run --idle, "
                     "or link it with -lgpud",
                     start->pids[i]);
    return r;
}

static int start(struct daemon_link *link, Gpud__StartRequest *request, Gpud__Message **reply,
                 struct failure *failure) {
    const Gpud__Message *message = MESSAGE(START_REQUEST, start_request, request);
    int r = daemon_link_call(link, message, GPUD__MESSAGE__BODY_STARTED, reply, NULL, failure);
    if (r != -ENOTCONN)
        return r;
    r = check_prepared(link, request, failure);
    request->wait = true;
    return r < 0
               ? r
               : daemon_link_call(link, message, GPUD__MESSAGE__BODY_STARTED, reply, NULL, failure);
}

int command_start(const struct arguments *arguments) {
    if (arguments->count == 0)
        return say_usage("start", "name a process by its PID, as gpuctl ps shows it");
    AUTO_FREE uint32_t *pids = arguments_pids(arguments);
    if (!pids)
        return EXIT_USAGE;

    Gpud__Options options = arguments->tracing;
    Gpud__StartRequest request = GPUD__START_REQUEST__INIT;
    request.n_pids = (size_t)arguments->count;
    request.pids = pids;
    request.options = &options;
    request.duration_ms = arguments->duration_ms;

    struct failure failure;
    AUTO_UNLINK struct daemon_link link = NO_DAEMON_LINK;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    if (daemon_link_open(&link, arguments->socket, &failure) < 0 ||
        start(&link, &request, &reply, &failure) < 0)
        return say_failure(&failure);

    for (size_t i = 0; i < reply->started->n_pending_pids; i++)
        say("process %" PRIu32
            " is not recording yet; it will be from its first CUDA, NVTX or gpud "
            "call, or once its running kernels and copies let CUPTI start. If it is a launcher, "
            "start its children instead: see gpuctl ps",
            reply->started->pending_pids[i]);
    printf("%" PRIu64 "\n", reply->started->session);
    return EXIT_SUCCESS;
}
