#include "threads.h"

#include "log.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/socket.h>
#include <termios.h>
#include <xxhash.h>

#define LONG_TRANSFER_BYTES 32768

bool threads_asleep_in(const struct target *target, pid_t tid, struct system_call *call,
                       uint64_t *place) {
    /* "running", or the call's number, its arguments, the stack pointer and the program counter. */
    AUTO_FREE char *text = target_file(target, tid, "syscall", NULL);
    if (!text || strncmp(text, "running", strlen("running")) == 0)
        return false;
    char *at;
    *call = (struct system_call){strtol(text, &at, 10), .interrupted = true};
    for (size_t i = 0; i < CALL_ARGUMENTS; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    /* The number is left out, since a call may go on as restart_syscall. */
    if (place)
        *place =
            XXH3_64bits_withSeed(strchrnul(text, ' '), strlen(strchrnul(text, ' ')), (uint64_t)tid);
    return true;
}

long threads_filter_count(const char *status) {
    /* Before Linux 5.9 the kernel does not count them. */
    return MAX(status_number(status, "Seccomp_filters"), status_number(status, "Seccomp") != 0);
}

static int refuse_traced(pid_t tracer, struct failure *failure) {
    char name[32];
    proc_file_read(tracer, "comm", name, sizeof(name));
    return fail(failure, -EBUSY, "is already traced by process %d (%.*s); detach that first",
                tracer, (int)strcspn(name, "\n"), name);
}

static int check_state(const char *status, struct failure *failure) {
    pid_t tracer = (pid_t)status_number(status, "TracerPid");
    char state = *status_field(status, "State");
    if (tracer && tracer != getpid())
        return refuse_traced(tracer, failure);
    if (state == 'T' || state == 't')
        return fail(failure, -EBUSY, "is stopped; let it go on first, as with kill -CONT");
    if (status_number(status, "Seccomp") == SECCOMP_MODE_STRICT)
        return fail(
            failure, -EPERM,
            "is in seccomp's strict mode, which forbids loading a library; run it without that");
    const char *obstacle = arch_obstacle(status);
    return obstacle ? fail(failure, -ENOTSUP, "%s", obstacle) : 0;
}

static bool is_frozen(const struct target *target, pid_t tid) {
    AUTO_FREE char *place = target_file(target, tid, "wchan", NULL);
    return place && (strstr(place, "freezer") || strstr(place, "refrigerator"));
}

static uint64_t count_in(const char *text, const char *name) {
    const char *at = text ? strstr(text, name) : NULL;
    return at ? strtoull(at + strlen(name), NULL, 10) : 0;
}

/* A stop cuts short a long read or write that is running, and /proc does not show the call of a
 * thread that runs. So one is left alone if its calls move that much on average. */
static bool is_streaming(const struct target *target, pid_t tid) {
    AUTO_FREE char *io = target_file(target, tid, "io", NULL);
    return count_in(io, "rchar:") + count_in(io, "wchar:") >
           LONG_TRANSFER_BYTES * (count_in(io, "syscr:") + count_in(io, "syscw:"));
}

/* A read from a socket or a terminal may have a timeout, or be asleep with some of its bytes. */
static enum disturbance read_disturbance(const struct target *target,
                                         const struct system_call *call) {
    char path[32];
    char name[16] = "";
    int number = wait_read_descriptor(call);
    snprintf(path, sizeof(path), "fd/%d", number);
    if (number < 0 || readlinkat(target->directory, path, name, sizeof(name) - 1) < 0 ||
        (strncmp(name, "socket:", strlen("socket:")) != 0 &&
         strncmp(name, "/dev/pts/", strlen("/dev/pts/")) != 0 &&
         strncmp(name, "/dev/tty", strlen("/dev/tty")) != 0))
        return DISTURBS_NOTHING;
    AUTO_CLOSE int fd = target_take_descriptor(target, number);
    if (fd < 0)
        return DISTURBS_RESULT;
    int least = 0;
    struct timeval timeout = {0};
    struct termios terminal;
    getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &least, &(socklen_t){sizeof(least)});
    getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &(socklen_t){sizeof(timeout)});
    if (*name == '/' && tcgetattr(fd, &terminal) == 0 && !(terminal.c_lflag & ICANON))
        least = terminal.c_cc[VMIN];
    return least > 1                           ? DISTURBS_RESULT
           : timeout.tv_sec || timeout.tv_usec ? DISTURBS_TIMEOUT
                                               : DISTURBS_NOTHING;
}

static struct candidate describe(const struct target *target, pid_t tid, const char *status) {
    /* The driver's own threads sleep nearly always, and the application waits for none of them. */
    struct candidate candidate = {tid, DISTURBS_WORK,
                                  strncmp(status, "Name:\tcuda", strlen("Name:\tcuda")) == 0,
                                  threads_filter_count(status)};
    struct system_call call;
    bool can_stop = strchr("RS", *status_field(status, "State")) != NULL;
    if (can_stop && threads_asleep_in(target, tid, &call, &candidate.place)) {
        enum disturbance of_read = read_disturbance(target, &call);
        candidate.disturbance = MAX(of_read, wait_disturbance(&call));
    } else if (!can_stop || is_streaming(target, tid)) {
        candidate.disturbance = DISTURBS_RESULT;
    }
    return candidate;
}

static int by_preference(const void *left, const void *right) {
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->disturbance != b->disturbance)
        return a->disturbance < b->disturbance ? -1 : 1;
    return a->of_the_driver != b->of_the_driver ? b->of_the_driver - a->of_the_driver
                                                : a->tid - b->tid;
}

int threads_rank(const struct target *target, struct candidate **candidates, size_t *count,
                 struct failure *failure) {
    if (is_frozen(target, target->live_tid))
        return fail(failure, -EBUSY, "is frozen, as in a paused container; let it go on first");
    size_t total;
    AUTO_FREE pid_t *tids = target_threads(target, &total);
    struct candidate *list = must_allocate((total + 1) * sizeof(*list));
    size_t listed = 0;
    long most_filters = 0;
    for (size_t i = 0; i < total; i++) {
        AUTO_FREE char *status = target_file(target, tids[i], "status", NULL);
        int r = status ? check_state(status, failure) : 0;
        if (r < 0) {
            free(list);
            return r;
        }
        if (status)
            list[listed++] = describe(target, tids[i], status);
        most_filters = MAX(most_filters, status ? list[listed - 1].filters : 0);
    }

    /* The library's callbacks run on every thread, so the filters to check are the strictest. */
    *count = 0;
    for (size_t i = 0; i < listed; i++)
        if (list[i].disturbance != DISTURBS_RESULT && list[i].filters == most_filters)
            list[(*count)++] = list[i];
    qsort(list, *count, sizeof(*list), by_preference);
    *candidates = list;
    return 0;
}
