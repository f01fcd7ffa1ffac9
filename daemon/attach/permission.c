#include "permission.h"

#include <string.h>
#include <sys/stat.h>

#define USE_RUN "launch it with gpuctl run --idle"
#define YAMA_ANCESTORS_ONLY 1
#define YAMA_ADMINISTRATORS_ONLY 2
#define YAMA_NOBODY 3

/* How many of the real, effective and saved ids are `id`. */
static int count_ids(const char *status, const char *field, uint32_t id) {
    char *at = (char *)status_field(status, field);
    int count = 0;
    for (int i = 0; i < 3 && *at; i++)
        count += strtoul(at, &at, 10) == id;
    return count;
}

bool permission_act_as_caller(const Gpud__AttachJob *job) {
    /* Leaving user 0 suspends every capability. */
    if (job->admin || getuid() != 0)
        return job->admin || getuid() == job->uid;
    return setegid(job->gid) == 0 && seteuid(job->uid) == 0;
}

void permission_act_as_helper(void) {
    if (getuid() == 0 && (seteuid(0) < 0 || setegid(getgid()) < 0))
        abort();
}

/* The kernel's own test for reading a process, which is that for debugging it less Yama's. */
static bool can_read(const struct target *target, pid_t tid) {
    char path[32];
    char unused[1];
    snprintf(path, sizeof(path), "task/%d/exe", tid);
    return readlinkat(target->directory, path, unused, sizeof(unused)) > 0;
}

static bool is_dumpable(const struct target *target, pid_t tid, uid_t owner) {
    char path[32];
    struct stat file;
    snprintf(path, sizeof(path), "task/%d/mem", tid);
    return fstatat(target->directory, path, &file, 0) < 0 || file.st_uid == owner;
}

int permission_check(const struct target *target, pid_t tid, const Gpud__AttachJob *job,
                     struct failure *failure) {
    if (job->admin)
        return 0;
    AUTO_FREE char *status = target_file(target, tid, "status", NULL);
    if (!status)
        return fail(failure, -EAGAIN, "kept changing its threads; try again");
    int own_ids = count_ids(status, "Uid", job->uid);
    if (own_ids == 0)
        return fail(failure, -EPERM,
                    "belongs to another user; only that user or an administrator may trace it");
    if (own_ids < 3)
        return fail(failure, -EPERM, "is setuid; only an administrator may attach to it");
    if (procfs_yama_scope() >= YAMA_ADMINISTRATORS_ONLY)
        return fail(failure, -EPERM,
                    "may not be debugged by users here (kernel.yama.ptrace_scope is %u); ask an "
                    "administrator, or " USE_RUN,
                    procfs_yama_scope());
    bool allowed = permission_act_as_caller(job) && can_read(target, tid);
    permission_act_as_helper();
    if (allowed)
        return 0;
    /* The kernel says the same of a thread that is ending, and under hidepid of one that it denies.
     */
    if (!can_read(target, tid) && errno == ENOENT)
        return fail(failure, -EAGAIN, "is ending, or hidden from this daemon");
    return fail(failure, -EPERM, "%s, so you could not debug it; ask an administrator, or " USE_RUN,
                count_ids(status, "Gid", job->gid) < 3 ? "runs with another group than yours"
                : !is_dumpable(target, tid, job->uid)  ? "is not dumpable"
                                                       : "has privileges that you lack");
}

int permission_explain(const struct target *target, struct failure *failure) {
    unsigned scope = procfs_yama_scope();
    if (procfs_has_ended(&target->process))
        return target_fail_ended(failure);
    if (scope >= YAMA_NOBODY)
        return fail(failure, -EPERM,
                    "may not be debugged by anyone (kernel.yama.ptrace_scope is 3); " USE_RUN);
    if (scope >= YAMA_ANCESTORS_ONLY)
        return fail(
            failure, -EPERM,
            "may be debugged only with CAP_SYS_PTRACE (kernel.yama.ptrace_scope is %u), "
            "which this daemon lacks; use the system's daemon, set the scope to 0, or " USE_RUN,
            scope);
    return fail(failure, -EPERM,
                "may not be debugged by this daemon, which needs CAP_SYS_PTRACE for it, or is kept "
                "from ptrace by a security policy; use the system's daemon, or " USE_RUN);
}
