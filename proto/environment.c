#include "environment.h"

#include "base.h"

#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

#define MAX_VARIABLES 16384
#define MAX_ENTRY_BYTES (PATH_MAX + 64)

/* Terminated entries, one after another, and then an empty one. */
static _Atomic(const char *) frozen;

void environment_freeze(void) {
    if (frozen || getauxval(AT_SECURE))
        return;
    /* Through the kernel, which turns a stale pointer into an error. */
    AUTO_CLOSE int memory = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    uintptr_t list = (uintptr_t)environ;
    char *copy = NULL;
    size_t length = 0;
    for (size_t i = 0; i < MAX_VARIABLES; i++) {
        uintptr_t entry = 0;
        char *grown = NULL;
        if (pread(memory, &entry, sizeof(entry), (off_t)(list + i * sizeof(entry))) > 0 && entry)
            grown = realloc(copy, length + MAX_ENTRY_BYTES + 2);
        if (!grown)
            break;
        copy = grown;
        ssize_t got = pread(memory, copy + length, MAX_ENTRY_BYTES, (off_t)entry);
        size_t used = strnlen(copy + length, (size_t)MAX(got, 0));
        copy[length + used] = '\0';
        length += used + (used > 0);
        copy[length] = '\0';
    }
    frozen = copy ? copy : "";
}

const char *environment_get(const char *name) {
    const char *entry = frozen;
    if (!entry)
        return secure_getenv(name);
    for (size_t length = strlen(name); *entry; entry += strlen(entry) + 1)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    return NULL;
}

const char *environment_rank(void) {
    static const char *const variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                            "SLURM_PROCID"};
    const char *value = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(variables) && !value; i++)
        value = environment_get(variables[i]);
    return value;
}
