#include "proc_file.h"

#include <string.h>

bool proc_file_read(pid_t pid, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return read_small_file(path, text, size) > 0;
}

const char *status_field(const char *status, const char *name) {
    char line[48];
    size_t length = (size_t)snprintf(line, sizeof(line), "\n%s:\t", name);
    if (status && strncmp(status, line + 1, length - 1) == 0)
        return status + length - 1;
    const char *at = status ? strstr(status, line) : NULL;
    return at ? at + length : "";
}

long status_number(const char *status, const char *name) {
    return strtol(status_field(status, name), NULL, 10);
}

uid_t status_effective_uid(const char *status) {
    /* It follows the real one. */
    char *effective;
    strtoul(status_field(status, "Uid"), &effective, 10);
    return (uid_t)strtoul(effective, NULL, 10);
}

const char *stat_field(const char *stat, int number) {
    /* The command, which is 2, may hold anything. */
    const char *at = strrchr(stat, ')');
    for (int field = 2; field < number && at; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : NULL;
}
