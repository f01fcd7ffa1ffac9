#include "proc_match.h"

#include <inttypes.h>
#include <string.h>

#define COMMAND_LINE_BYTES (128 << 10)
#define CGROUP_MOUNT "/sys/fs/cgroup"

FILE *proc_open(uint32_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%" PRIu32 "/%s", pid, name);
    return fopen(path, "re");
}

char *proc_command_line(uint32_t pid) {
    AUTO_FCLOSE FILE *file = proc_open(pid, "cmdline");
    char *text = calloc(1, COMMAND_LINE_BYTES + 1);
    size_t length = file && text ? fread(text, 1, COMMAND_LINE_BYTES, file) : 0;
    while (length && !text[length - 1])
        length--;
    for (size_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
    return text;
}

bool proc_is_in_cgroup(uint32_t pid, const char *name) {
    bool mounted = strncmp(name, CGROUP_MOUNT, strlen(CGROUP_MOUNT)) == 0;
    name += mounted ? strlen(CGROUP_MOUNT) : 0;
    bool anchored = mounted || *name == '/';
    name += strspn(name, "/");
    size_t length = strlen(name);
    while (length && name[length - 1] == '/')
        length--;

    AUTO_FCLOSE FILE *file = proc_open(pid, "cgroup");
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    while (file && getline(&line, &size, file) > 0) {
        /* A line is ID:CONTROLLERS:PATH. With cgroup v1 the mount has a directory for each,
         * and one named unified for v2. */
        const char *controllers = strchrnul(line, ':') + 1;
        const char *path = strchrnul(line, '/');
        bool v1 = path > controllers + 1;
        bool unified = !v1 && strncmp(name, "unified/", strlen("unified/")) == 0;
        size_t skipped = mounted && (v1 || unified) ? strcspn(name, "/") + 1 : 0;
        if (skipped > length ||
            (skipped && v1 &&
             !memmem(controllers, (size_t)(path - controllers), name, skipped - 1)))
            continue;
        for (const char *at = path; at && *at; at = anchored ? NULL : strchr(at + 1, '/'))
            if (!length || (strncmp(at + 1, name + skipped, length - skipped) == 0 &&
                            strchr("/\n", at[1 + length - skipped])))
                return true;
    }
    return false;
}
