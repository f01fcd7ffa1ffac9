/* The process that the helper works on, as /proc shows it. Everything goes through one descriptor
 * of its directory, which dies with the process, so a reused PID is never followed.
 *
 * What is read from its memory is its own to forge. Every use is bounded, and a forgery can harm
 * only the target. A failure's text goes on from "process N". */
#pragma once

#include "control/procfs.h"
#include "failure.h"
#include "proc_file.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    char access[5];   /* as "r-xp" */
    const char *path; /* empty if it has none */
};

#define AUXV_WORDS 128

struct target {
    struct process_ref process;
    int directory;

    /* From the latest target_look. */
    pid_t live_tid; /* the main thread, unless that has ended */
    int memory;
    uint64_t auxv[AUXV_WORDS];
    struct mapping *mappings;
    size_t mapping_count;
    char *maps_text;
    uint64_t stack_limit_bytes; /* of the main thread */
};

/* Takes over the reference, also on failure. */
int target_open(struct target *target, struct process_ref process, struct failure *failure);
void target_close(struct target *target);
/* Opens its memory afresh and reads its mappings. -EACCES or -EPERM if the kernel does not allow
 * it, with no text; -EAGAIN if it is changing just now. */
int target_look(struct target *target, struct failure *failure);
/* Whether a thread belongs to it, and still runs the program that target_look saw. */
bool target_is_unchanged(const struct target *target, pid_t tid);
/* Returns -ESRCH. */
int target_fail_ended(struct failure *failure);

/* Its threads, for the caller to free. */
pid_t *target_threads(const struct target *target, size_t *count);
/* A whole file of one of its threads, terminated and for the caller to free, or NULL. `size` may be
 * NULL. */
char *target_file(const struct target *target, pid_t tid, const char *name, size_t *size);
/* `other` is a name under /proc, such as "self". */
bool target_shares_namespace(const struct target *target, const char *other, const char *kind);
/* Whether an absolute path leads to a file in the target's own root. */
bool target_has_file(const struct target *target, const char *path);

/* A copy of one of its descriptors, or -1 with errno. */
int target_take_descriptor(const struct target *target, int number);
/* A soft limit, by its name in the `limits` file. */
uint64_t target_limit(const struct target *target, const char *name);

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t size);
bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size);
/* `text` is always terminated. */
void target_read_text(const struct target *target, uint64_t address, char *text, size_t size);
uint64_t target_auxv(const struct target *target, uint64_t type);
const struct mapping *target_mapping_at(const struct target *target, uint64_t address);
