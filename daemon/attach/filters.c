#include "filters.h"

#include "bpf.h"

#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MAX_ANCESTORS 256
#define USE_RUN "launch it with gpuctl run --idle instead"

enum need {
    NEED_ALWAYS,
    NEED_NO_HARM, /* it may fail, but must not kill */
    NEED_FOR_PAIR,
    NEED_WITHOUT_PAIR,
    NEED_CLONE3, /* glibc falls back on clone after ENOSYS, and after nothing else */
    NEED_RSEQ    /* glibc aborts if this fails for a new thread and did not for the first */
};

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define THREAD_FLAGS                                                                    \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD | \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

static const struct call {
    const char *name;
    enum need need;
    size_t known; /* how many of the arguments are given */
    uint64_t arguments[CALL_ARGUMENTS];
} calls[] = {
    {"clone3", NEED_CLONE3},
    {"clone", NEED_ALWAYS, 1, {THREAD_FLAGS}},
    {"rseq", NEED_RSEQ},
    {"socketpair", NEED_FOR_PAIR, 3, {AF_UNIX, SOCKET_TYPE, 0}},
    {"socket", NEED_WITHOUT_PAIR, 3, {AF_UNIX, SOCKET_TYPE, 0}},
    {"connect", NEED_WITHOUT_PAIR},
    {"memfd_create", NEED_ALWAYS, 2, {ANY, MFD_CLOEXEC | MFD_ALLOW_SEALING}},
    {"mmap", NEED_ALWAYS, 4, {0, ANY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK}},
    {"mmap", NEED_ALWAYS, 4, {0, ANY, PROT_READ | PROT_WRITE, MAP_SHARED}},
    {"mmap",
     NEED_ALWAYS,
     4,
     {ANY, ANY, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE}},
    {"mprotect", NEED_ALWAYS, 3, {ANY, ANY, PROT_READ | PROT_WRITE}},
    {"mprotect", NEED_ALWAYS, 3, {ANY, ANY, PROT_READ}},
    {"openat", NEED_ALWAYS, 3, {ANY, ANY, O_RDONLY | O_CLOEXEC}},
    {"fcntl", NEED_ALWAYS, 2, {ANY, F_ADD_SEALS}},
    {"fcntl", NEED_NO_HARM, 2, {ANY, F_DUPFD_CLOEXEC}},
    {"fcntl", NEED_NO_HARM, 2, {ANY, F_SETFL}},
    {"setsockopt", NEED_NO_HARM, 3, {ANY, SOL_SOCKET, SO_SNDTIMEO}},
    {"futex", NEED_ALWAYS, 2, {ANY, FUTEX_WAKE_PRIVATE}},
    {"futex", NEED_ALWAYS, 2, {ANY, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME}},
    {"prctl", NEED_NO_HARM, 1, {PR_SET_NAME}},
    {"prctl", NEED_NO_HARM, 1, {PR_GET_NAME}},
    {"madvise", NEED_NO_HARM, 3, {ANY, ANY, MADV_DONTNEED}},
    {"madvise", NEED_NO_HARM, 3, {ANY, ANY, MADV_WIPEONFORK}},
    // clang-format off
    {"rt_sigprocmask"}, {"rt_sigpending"}, {"rt_sigaction"}, {"restart_syscall"}, {"exit"},
    {"munmap"}, {"ftruncate"}, {"read"}, {"close"}, {"fstat"}, {"newfstatat"}, {"poll"}, {"ppoll"},
    {"recvmsg"}, {"sendmsg"}, {"sendto"}, {"getpid"}, {"gettid"}, {"clock_nanosleep"},
#define NO_HARM(name) {#name, NEED_NO_HARM}
    NO_HARM(set_robust_list), NO_HARM(brk), NO_HARM(mremap), NO_HARM(pread64), NO_HARM(write),
    NO_HARM(lseek), NO_HARM(stat), NO_HARM(access), NO_HARM(readlink), NO_HARM(getcwd),
    NO_HARM(getdents64), NO_HARM(getsockopt), NO_HARM(geteuid), NO_HARM(getrandom),
    NO_HARM(nanosleep), NO_HARM(clock_gettime), NO_HARM(sched_getaffinity), NO_HARM(sched_yield),
    NO_HARM(prlimit64), NO_HARM(sysinfo), NO_HARM(uname), NO_HARM(eventfd2), NO_HARM(pipe2),
    // clang-format on
};

/* What the filters answer to each of those. */
struct answers {
    uint32_t of[ARRAY_SIZE(calls)];
};

static bool is_acceptable(enum need need, uint32_t answer, struct filter_facts facts,
                          bool has_rseq) {
    uint32_t action = answer & SECCOMP_RET_ACTION_FULL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
        (need == NEED_FOR_PAIR && !facts.makes_pair) ||
        (need == NEED_CLONE3 && !facts.tries_clone3))
        return true;
    if (action != SECCOMP_RET_ERRNO)
        return false;
    return need == NEED_NO_HARM || (need == NEED_WITHOUT_PAIR && facts.makes_pair) ||
           (need == NEED_RSEQ && !has_rseq) ||
           (need == NEED_CLONE3 && (answer & SECCOMP_RET_DATA) == ENOSYS);
}

static int judge_answers(const struct answers *answers, struct filter_facts facts, bool has_rseq,
                         struct failure *failure) {
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        if (!is_acceptable(calls[i].need, answers->of[i], facts, has_rseq))
            return fail(
                failure, -EPERM,
                "has a seccomp filter that forbids %s, which tracing needs; allow that call",
                calls[i].name);
    return 0;
}

static int number_of(const struct call *call, uint64_t arguments[CALL_ARGUMENTS]) {
    for (size_t i = 0; i < CALL_ARGUMENTS; i++)
        arguments[i] = i < call->known ? call->arguments[i] : ANY;
    return seccomp_syscall_resolve_name(call->name);
}

/* A filter of our own keeps every call from happening, with ENOSYS. The harsher answers of the
 * others overrule it. */
static _Noreturn void rehearse_in_child(struct answers *answers) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SCMP_SYS(exit_group), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE)};
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){ARRAY_SIZE(program), program}) == 0) {
        for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
            uint64_t a[CALL_ARGUMENTS];
            int number = number_of(&calls[i], a);
            syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
            answers->of[i] =
                errno == ENOSYS ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | (uint32_t)errno;
        }
    }
    syscall(SCMP_SYS(exit_group), 0);
    abort();
}

static int rehearse(struct filter_facts facts, struct failure *failure) {
    /* Zero is SECCOMP_RET_KILL_THREAD, and so stands for a call that the child did not survive. */
    struct answers *answers =
        mmap(NULL, sizeof(*answers), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = answers == MAP_FAILED ? -1 : fork();
    if (child == 0)
        rehearse_in_child(answers);
    int r = child < 0 || waitpid(child, NULL, 0) < 0
                ? fail(failure, -ENOMEM, "was not looked at: the helper cannot fork: %m")
                : judge_answers(answers, facts, false, failure);
    if (answers != MAP_FAILED)
        munmap(answers, sizeof(*answers));
    return r;
}

static long status_of(pid_t pid, const char *field) {
    char status[16384];
    proc_file_read(pid, "status", status, sizeof(status));
    return status_number(status, field);
}

/* The oldest ancestor that has as many filters. Filters are inherited and never taken away, so they
 * are the same ones. */
static pid_t origin_of_filters(pid_t pid, long count) {
    for (int i = 0; i < MAX_ANCESTORS; i++) {
        pid_t parent = (pid_t)status_of(pid, "PPid");
        /* What has no parent here was put into this container, under the filters of its first. */
        if (!parent)
            parent = 1;
        if (pid == 1 || status_of(parent, "Seccomp_filters") != count)
            break;
        pid = parent;
    }
    return pid;
}

static bool can_read_filters(void) {
    const int cap_sys_admin = 21;
    char status[16384];
    char map[128];
    read_small_file("/proc/self/status", status, sizeof(status));
    /* The capability counts only in the first user namespace, which maps every id. */
    bool first =
        !read_small_file("/proc/self/uid_map", map, sizeof(map)) || strstr(map, " 4294967295\n");
    return first && !status_number(status, "Seccomp") &&
           strtoull(status_field(status, "CapEff"), NULL, 16) >> cap_sys_admin & 1;
}

int filters_check_from_outside(const struct target *target, const struct candidate *thread,
                               struct filter_facts facts, struct failure *failure) {
    static bool rehearsed;
    if (!thread->filters || can_read_filters())
        return 0;
    if (status_of(getpid(), "Seccomp_filters") != thread->filters ||
        origin_of_filters(getpid(), thread->filters) !=
            origin_of_filters(target->process.pid, thread->filters))
        return fail(failure, -EPERM,
                    "has a seccomp filter, which might kill it and which only a daemon with "
                    "CAP_SYS_ADMIN can read; use the system's daemon, or " USE_RUN);
    int r = rehearsed ? 0 : rehearse(facts, failure);
    rehearsed = r == 0;
    return r;
}

int filters_check(const struct target *target, const struct candidate *thread,
                  const struct tracee *tracee, struct filter_facts facts, struct failure *failure) {
    static struct sock_filter program[BPF_MAXINSNS];
    AUTO_FREE char *status = target_file(target, tracee->tid, "status", NULL);
    if (!status || threads_filter_count(status) != thread->filters)
        return -EAGAIN;
    if (!thread->filters || !can_read_filters())
        return 0;

    struct answers answers;
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        answers.of[i] = SECCOMP_RET_ALLOW;
    for (long index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tracee->tid, index, program);
        if (length < 0 && errno == ENOENT && index > 0)
            break;
        if (length < 0)
            return fail(failure, -EPERM, "has a seccomp filter that cannot be read (%m); " USE_RUN);
        for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
            uint64_t arguments[CALL_ARGUMENTS];
            int number = number_of(&calls[i], arguments);
            /* The first is the oldest, and among equals the kernel takes the newest's errno. */
            if (number >= 0)
                answers.of[i] =
                    bpf_harsher(bpf_run(program, (size_t)length, number, arguments), answers.of[i]);
        }
    }
    return judge_answers(&answers, facts, tracee_rseq_area(tracee) != 0, failure);
}
