#include "sandbox.h"

#include "base.h"

#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#define NOBODY 65534

static const char *const allowed_calls[] = {
    "pread64",        "read",      "lseek",         "fstat",           "newfstatat",
    "fcntl",          "close",     "recvmsg",       "sendmsg",         "poll",
    "ppoll",          "brk",       "mmap",          "mremap",          "munmap",
    "madvise",        "futex",     "clock_gettime", "clock_nanosleep", "gettimeofday",
    "getpid",         "getrandom", "rt_sigreturn",  "sigaltstack",     "exit",
    "exit_group",
#ifdef __SANITIZE_THREAD__
    "rt_sigprocmask",
#endif
};

int sandbox_drop_root(void) {
    if (geteuid() != 0)
        return 0;
    if (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
        setresuid(NOBODY, NOBODY, NOBODY) < 0)
        return negative_errno();
    return 0;
}

int sandbox_enter(void) {
    /* While it can still be read: SQL's date functions want the time zone. */
    tzset();
    /* After the change of user, which resets both. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return -ENOMEM;
    int r = 0;
    for (size_t i = 0; i < ARRAY_SIZE(allowed_calls) && r == 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(allowed_calls[i]),
                             0);
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}
