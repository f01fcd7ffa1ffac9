#include "surroundings.h"

#include <linux/kcmp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* A pair of sockets, the library, and then the loader's and the library's own. */
#define DESCRIPTORS_NEEDED 5
#define DESCRIPTORS_TRIED 4096

/* Returns 0 or an errno. */
static int stat_of(const struct target *target, const char *name, int flags, struct stat *file) {
    char path[64];
    snprintf(path, sizeof(path), "task/%d/%s", target->live_tid, name);
    return fstatat(target->directory, path, file, flags) < 0 ? errno : 0;
}

/* Until it calls exec, a child of vfork runs in its parent's memory. */
static bool shares_memory(const struct target *target) {
    AUTO_FREE char *status = target_file(target, target->live_tid, "status", NULL);
    return syscall(SYS_kcmp, target->live_tid, status_number(status, "PPid"), KCMP_VM, 0, 0) == 0;
}

static bool has_another_clock(const struct target *target) {
    char theirs[128] = "";
    char ours[128];
    AUTO_CLOSE int fd = openat(target->directory, "timens_offsets", O_RDONLY | O_CLOEXEC);
    read_small_file("/proc/self/timens_offsets", ours, sizeof(ours));
    /* The first line is the monotonic clock's. */
    return fd >= 0 && read(fd, theirs, sizeof(theirs) - 1) > 0 &&
           strncmp(theirs, ours, strcspn(ours, "\n") + 1) != 0;
}

static bool has_left_its_childrens_namespace(const struct target *target) {
    struct stat own;
    struct stat childrens;
    return stat_of(target, "ns/pid", 0, &own) == 0 &&
           stat_of(target, "ns/pid_for_children", 0, &childrens) == 0 &&
           own.st_ino != childrens.st_ino;
}

/* From the top, where the free ones usually are. */
static bool has_descriptors(const struct target *target) {
    uint64_t limit = MIN(target_limit(target, "Max open files"), INT32_MAX);
    int vacant = 0;
    for (uint64_t tried = 1; tried <= MIN(limit, DESCRIPTORS_TRIED) && vacant < DESCRIPTORS_NEEDED;
         tried++) {
        char name[24];
        struct stat unused;
        snprintf(name, sizeof(name), "fd/%d", (int)(limit - tried));
        vacant += stat_of(target, name, AT_SYMLINK_NOFOLLOW, &unused) != 0;
    }
    return vacant == DESCRIPTORS_NEEDED;
}

int surroundings_check(const struct target *target, struct failure *failure) {
    struct stat unused;
    if (shares_memory(target))
        return fail(failure, -EAGAIN, "shares its parent's memory, as before an exec; try again");
    if (has_another_clock(target))
        return fail(failure, -ENOTSUP,
                    "has its own time namespace, so its times would be wrong; run gpud in there");
    if (has_left_its_childrens_namespace(target))
        return fail(failure, -ENOTSUP,
                    "has made a PID namespace for its children, and so can start no thread; trace "
                    "those instead, with --tree");
    if (stat_of(target, "root/proc/self", AT_SYMLINK_NOFOLLOW, &unused) == ENOENT)
        return fail(failure, -ENOENT,
                    "has no /proc, through which it would load the library; mount that for it");
    if (!has_descriptors(target))
        return fail(failure, -EMFILE,
                    "is at its limit of open files; raise that with prlimit --nofile");
    return 0;
}
