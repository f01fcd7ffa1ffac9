#include "quiet.h"

#include <dirent.h>
#include <linux/futex.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

/* A timeout that is this far off will not pass during a release. */
#define FAR_NS (200 * NS_PER_MS)
/* For the driver's threads to hear of the GPU work that has just ended. */
#define SETTLE_NS (500 * NS_PER_US)
#define MAX_WATCHED 4096

static void read_task_file(pid_t tid, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/task/%d/%s", tid, name);
    read_small_file(path, text, size);
}

void quiet_thread_name(pid_t tid, char *name, size_t size) {
    read_task_file(tid, "comm", name, size);
    name[strcspn(name, "\n")] = '\0';
}

enum maker {
    MADE_BY_APPLICATION,
    MADE_BY_AUTOGRAD,
    MADE_BY_DRIVER,
    MADE_BY_US /* CUPTI's threads have our thread's name too */
};

/* By its name. Threads inherit the program's, which may look like any of these. */
static enum maker maker_of(pid_t tid) {
    char name[32];
    char program[32];
    quiet_thread_name(tid, name, sizeof(name));
    quiet_thread_name(getpid(), program, sizeof(program));
    size_t digits = strncmp(name, "cuda", 4) == 0 ? strspn(name + 4, "0123456789abcdef") : 0;
    if (strcmp(name, program) == 0)
        return MADE_BY_APPLICATION;
    if (strcmp(name, "cuda-EvtHandlr") == 0 || (digits >= 8 && !name[4 + digits]))
        return MADE_BY_DRIVER;
    if (strncmp(name, "pt_autograd_", strlen("pt_autograd_")) == 0)
        return MADE_BY_AUTOGRAD;
    return strcmp(name, "gpud") == 0 ? MADE_BY_US : MADE_BY_APPLICATION;
}

/* Through the kernel, since the thread may wake and its stack go. It is 0 if it cannot be read. */
static double read_timeout_ns(uint64_t address) {
    struct timespec time = {0};
    AUTO_CLOSE int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    return pread(memory, &time, sizeof(time), (off_t)address) == (ssize_t)sizeof(time)
               ? (double)time.tv_sec * NS_PER_S + (double)time.tv_nsec
               : 0;
}

enum sleep {
    SLEEP_NONE,
    SLEEP_ANY,
    SLEEP_LONG, /* for a thread, or until a long time has passed of which the rest is unknown */
    SLEEP_FOR_A_THREAD
};

/* Sets `*left_ns`, unless that is NULL, if the sleep has a known end. */
static enum sleep sleep_of(pid_t tid, double *left_ns) {
    /* "running", or the system call's number and its arguments. */
    char text[256];
    read_task_file(tid, "syscall", text, sizeof(text));
    char *at = text;
    long number = strtol(at, &at, 10);
    if (at == text)
        return SLEEP_NONE;
    uint64_t arguments[4];
    for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
        arguments[i] = strtoull(at, &at, 16);

    int operation = (int)arguments[1];
    uint64_t timeout = arguments[3];
    if (number != SYS_futex || !(operation & FUTEX_PRIVATE_FLAG))
        return SLEEP_ANY;
    if (!timeout)
        return SLEEP_FOR_A_THREAD;
    /* Only this kind of wait names the time at which it ends. */
    if ((operation & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
        return read_timeout_ns(timeout) >= NS_PER_S ? SLEEP_LONG : SLEEP_ANY;
    int64_t now_ns = clock_ns(operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC);
    double until_ns = read_timeout_ns(timeout) - (double)now_ns;
    if (left_ns)
        *left_ns = until_ns;
    return until_ns > FAR_NS ? SLEEP_FOR_A_THREAD : SLEEP_ANY;
}

int64_t quiet_wakes_in_ns(pid_t tid) {
    double left_ns = 0;
    return sleep_of(tid, &left_ns) == SLEEP_ANY && left_ns > 0 ? (int64_t)left_ns : 0;
}

bool quiet_is_sleeping_autograd_worker(pid_t tid) {
    return maker_of(tid) == MADE_BY_AUTOGRAD && sleep_of(tid, NULL) == SLEEP_FOR_A_THREAD;
}

/* The threads that are not held, at the start of a look. Not on the stack, which is the
 * application's, nor from the allocator, whose lock a thread that we hold might have. */
static struct watched {
    pid_t tid;
    enum thread_role role;
    int64_t cpu_ns;
} watched[MAX_WATCHED];
static size_t watched_count;

/* It takes a small fraction of the time of any file in /proc. It is -1 if the thread has gone. */
static int64_t cpu_time_ns(pid_t tid) {
    /* The kernel's encoding of a thread's scheduler clock, as pthread_getcpuclockid makes it. */
    clockid_t clock = (clockid_t)(~(uint32_t)tid << 3 | 6);
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? time.tv_sec * NS_PER_S + time.tv_nsec : -1;
}

/* Fills `watched`, unless `role_of` is NULL, and adds to a digest of which threads there are. Not
 * by readdir, which allocates. */
static int list_threads(enum thread_role (*role_of)(pid_t tid), int64_t deadline_ns,
                        uint64_t *digest) {
    _Alignas(struct dirent64) char entries[2048];
    AUTO_CLOSE int directory = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    long size;
    while ((size = syscall(SYS_getdents64, directory, entries, sizeof(entries))) > 0) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            pid_t tid = (pid_t)strtol(entries + at + offsetof(struct dirent64, d_name), NULL, 10);
            *digest = *digest * HASH_FACTOR + (uint64_t)tid;
            enum thread_role role = tid && role_of ? role_of(tid) : THREAD_HELD;
            if (monotonic_ns() > deadline_ns || watched_count == MAX_WATCHED)
                return QUIET_TOO_LATE;
            if (role != THREAD_HELD)
                watched[watched_count++] = (struct watched){tid, role, cpu_time_ns(tid)};
        }
    }
    return size == 0 ? 0 : QUIET_UNKNOWN;
}

static bool has_not_run(const struct watched *thread) {
    return thread->cpu_ns >= 0 && cpu_time_ns(thread->tid) == thread->cpu_ns;
}

static bool sleeps_soundly(const struct watched *thread) {
    enum sleep sleep = sleep_of(thread->tid, NULL);
    if (sleep == SLEEP_FOR_A_THREAD || thread->role == THREAD_USES_CUDA)
        return sleep == SLEEP_FOR_A_THREAD;
    return sleep >= (maker_of(thread->tid) == MADE_BY_DRIVER ? SLEEP_ANY : SLEEP_LONG);
}

static bool is_ours(const struct watched *thread) {
    return thread->role == THREAD_OTHER && maker_of(thread->tid) == MADE_BY_US;
}

static pid_t find_exception(bool (*holds)(const struct watched *thread), int64_t deadline_ns) {
    for (const struct watched *thread = watched; thread < watched + watched_count; thread++) {
        if (monotonic_ns() > deadline_ns)
            return QUIET_TOO_LATE;
        if (!holds(thread) && !is_ours(thread))
            return thread->tid;
    }
    return 0;
}

/* Reading each thread's state is no snapshot. But if none has run from before the first reading to
 * after the last, all were asleep at once. */
static pid_t look_at_all(enum thread_role (*role_of)(pid_t tid), int64_t deadline_ns) {
    uint64_t before = 0;
    uint64_t after = 0;
    watched_count = 0;
    pid_t restless = list_threads(role_of, deadline_ns, &before);
    if (restless)
        return restless;
    if (monotonic_ns() + SETTLE_NS > deadline_ns)
        return QUIET_TOO_LATE;
    nap_ns(SETTLE_NS);
    /* A thread may have made another before its clock was read. Any later one shows in a clock. */
    restless = list_threads(NULL, deadline_ns, &after);
    if (restless)
        return restless;
    if (before != after)
        return QUIET_UNKNOWN;
    restless = find_exception(sleeps_soundly, deadline_ns);
    return restless ? restless : find_exception(has_not_run, deadline_ns);
}

pid_t quiet_find_restless(enum thread_role (*role_of)(pid_t tid), int64_t deadline_ns) {
    /* Looking at all takes much of a hold, so it waits until the last answer has changed. */
    static pid_t last;
    if (last > 0) {
        struct watched suspect = {last, role_of(last), cpu_time_ns(last)};
        if (suspect.role != THREAD_HELD && suspect.cpu_ns >= 0 && !sleeps_soundly(&suspect) &&
            !is_ours(&suspect))
            return last;
    }
    last = look_at_all(role_of, deadline_ns);
    return last;
}
