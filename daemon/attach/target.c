#include "target.h"

#include "log.h"

#include <dirent.h>
#include <elf.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MAX_FILE_BYTES (256 << 20)

int target_fail_ended(struct failure *failure) {
    return fail(failure, -ESRCH, "has ended");
}

int target_open(struct target *target, struct process_ref process, struct failure *failure) {
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", process.pid);
    *target = (struct target){process, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), process.pid,
                              .memory = -1};
    /* Checked afterwards: while the process lives, its PID is its own. */
    if (procfs_has_ended(&process))
        return target_fail_ended(failure);
    return target->directory < 0 ? fail(failure, negative_errno(), "is hidden in /proc: %m") : 0;
}

static void forget_look(struct target *target) {
    close_fd(&target->memory);
    free(target->mappings);
    free(target->maps_text);
    target->mappings = NULL;
    target->maps_text = NULL;
    target->mapping_count = 0;
}

void target_close(struct target *target) {
    forget_look(target);
    close_fd(&target->directory);
    procfs_let_go(&target->process);
}

static int open_file(const struct target *target, pid_t tid, const char *name, int flags) {
    char path[64];
    snprintf(path, sizeof(path), "task/%d/%s", tid, name);
    return openat(target->directory, path, flags | O_CLOEXEC);
}

char *target_file(const struct target *target, pid_t tid, const char *name, size_t *size) {
    AUTO_CLOSE int fd = open_file(target, tid, name, O_RDONLY);
    char *text = NULL;
    size_t length = 0;
    for (size_t room = 0; fd >= 0 && length < MAX_FILE_BYTES;) {
        if (length == room) {
            room = MAX(4 * room, 4096);
            text = must_resize(text, room + 1);
        }
        ssize_t got = read(fd, text + length, room - length);
        if (got < 0)
            break;
        length += (size_t)got;
        if (got == 0) {
            text[length] = '\0';
            if (size)
                *size = length;
            return text;
        }
    }
    free(text);
    return NULL;
}

pid_t *target_threads(const struct target *target, size_t *count) {
    AUTO_CLOSE int fd = openat(target->directory, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    pid_t *tids = NULL;
    *count = 0;
    if (!directory)
        return NULL;
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] == '.')
            continue;
        tids = must_resize(tids, (*count + 1) * sizeof(*tids));
        tids[(*count)++] = (pid_t)strtol(entry->d_name, NULL, 10);
    }
    closedir(directory);
    return tids;
}

bool target_shares_namespace(const struct target *target, const char *other, const char *kind) {
    char path[64];
    struct stat ours;
    struct stat theirs;
    snprintf(path, sizeof(path), "/proc/%s/ns/%s", other, kind);
    if (stat(path, &ours) < 0)
        return errno == ENOENT;
    snprintf(path, sizeof(path), "task/%d/ns/%s", target->live_tid, kind);
    return fstatat(target->directory, path, &theirs, 0) == 0 && ours.st_ino == theirs.st_ino;
}

bool target_has_file(const struct target *target, const char *path) {
    /* Its links must not lead out of its root. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    AUTO_CLOSE int root = open_file(target, target->live_tid, "root", O_PATH);
    AUTO_CLOSE int file = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    return file >= 0;
}

static void parse_mapping(char *line, struct mapping *mapping) {
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    memcpy(mapping->access, line + 1, sizeof(mapping->access) - 1);
    mapping->offset = strtoull(line + sizeof(mapping->access), &line, 16);
    mapping->inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
    mapping->path = line + strspn(line, " ");
}

static void parse_maps(struct target *target) {
    size_t lines = 1;
    for (const char *at = target->maps_text; (at = strchr(at, '\n')); at++)
        lines++;
    target->mappings = must_allocate(lines * sizeof(struct mapping));
    char *rest = target->maps_text;
    for (char *line; (line = strsep(&rest, "\n")) && *line;)
        parse_mapping(line, &target->mappings[target->mapping_count++]);
}

static bool read_auxv(const struct target *target, pid_t tid, uint64_t auxv[AUXV_WORDS]) {
    AUTO_CLOSE int fd = open_file(target, tid, "auxv", O_RDONLY);
    memset(auxv, 0, AUXV_WORDS * sizeof(*auxv));
    return fd >= 0 && read(fd, auxv, AUXV_WORDS * sizeof(*auxv)) > 0 && auxv[0] != AT_NULL;
}

int target_take_descriptor(const struct target *target, int number) {
    return (int)syscall(SYS_pidfd_getfd, target->process.pidfd, number, 0);
}

uint64_t target_limit(const struct target *target, const char *name) {
    AUTO_FREE char *limits = target_file(target, target->live_tid, "limits", NULL);
    const char *at = limits ? strstr(limits, name) : NULL;
    return at && at[strlen(name) + strspn(at + strlen(name), " ")] != 'u'
               ? strtoull(at + strlen(name), NULL, 10)
               : UINT64_MAX;
}

int target_look(struct target *target, struct failure *failure) {
    forget_look(target);
    size_t count;
    AUTO_FREE pid_t *tids = target_threads(target, &count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *status = target_file(target, tids[i], "status", NULL);
        target->live_tid = tids[i];
        if (!strchr("ZX", *status_field(status, "State")))
            break;
    }

    /* In this order: if it calls exec meanwhile, the memory reads as empty from then on. */
    target->memory = open_file(target, target->live_tid, "mem", O_RDWR);
    int r = target->memory < 0 ? negative_errno() : 0;
    if (procfs_has_ended(&target->process))
        return target_fail_ended(failure);
    if (r == -EACCES || r == -EPERM)
        return r;
    if (r == 0 && read_auxv(target, target->live_tid, target->auxv))
        target->maps_text = target_file(target, target->live_tid, "maps", NULL);
    if (!target->maps_text)
        return fail(failure, -EAGAIN, "has no memory of its own: it is ending, or the kernel's");
    parse_maps(target);
    target->stack_limit_bytes = target_limit(target, "Max stack size");
    return 0;
}

bool target_is_unchanged(const struct target *target, pid_t tid) {
    uint64_t auxv[AUXV_WORDS];
    char byte;
    return read_auxv(target, tid, auxv) && memcmp(auxv, target->auxv, sizeof(auxv)) == 0 &&
           target_read(target, target_auxv(target, AT_PHDR), &byte, 1);
}

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t size) {
    return pread(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size) {
    return pwrite(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

void target_read_text(const struct target *target, uint64_t address, char *text, size_t size) {
    ssize_t length = pread(target->memory, text, size - 1, (off_t)address);
    text[MAX(length, 0)] = '\0';
}

uint64_t target_auxv(const struct target *target, uint64_t type) {
    for (size_t i = 0; i < AUXV_WORDS; i += 2)
        if (target->auxv[i] == type)
            return target->auxv[i + 1];
    return 0;
}

static int compare_address(const void *key, const void *element) {
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = element;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *target_mapping_at(const struct target *target, uint64_t address) {
    return bsearch(&address, target->mappings, target->mapping_count, sizeof(struct mapping),
                   compare_address);
}
