#include "process_table.h"

#include "message.h"
#include "proc_file.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>

#define COMMAND_LINE_BYTES (128 << 10)
#define MAX_GENERATIONS 4096
#define STAT_START_FIELD 22
#define CGROUP_MOUNT "/sys/fs/cgroup"

static FILE *open_file(uint32_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%" PRIu32 "/%s", pid, name);
    return fopen(path, "re");
}

bool process_read(uint32_t pid, struct process *process) {
    char status[4096];
    if (!proc_file_read((pid_t)pid, "status", status, sizeof(status)))
        return false;
    /* A main thread may have ended before the others. A kernel thread has no memory. */
    long threads = status_number(status, "Threads");
    if (*status_field(status, "State") == 'Z' ? threads == 1
                                              : threads && !*status_field(status, "VmSize"))
        return false;

    *process = (struct process){pid, (uint32_t)status_number(status, "PPid"),
                                status_effective_uid(status)};
    const char *name = status_field(status, "Name");
    snprintf(process->command, sizeof(process->command), "%.*s", (int)strcspn(name, "\n"), name);
    return true;
}

static int by_pid(const void *left, const void *right) {
    uint32_t a = ((const struct process *)left)->pid;
    uint32_t b = ((const struct process *)right)->pid;
    return (a > b) - (a < b);
}

struct process_table process_table_read(void) {
    struct process_table table = {must(calloc(1, sizeof(struct process)))};
    DIR *directory = opendir("/proc");
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (pid && process_read(pid, &table.list[table.count]))
            table.list = must(reallocarray(table.list, ++table.count + 1, sizeof(struct process)));
    }
    if (directory)
        closedir(directory);
    qsort(table.list, table.count, sizeof(struct process), by_pid);
    return table;
}

void process_table_free(struct process_table *table) {
    free(table->list);
}

const struct process *process_table_find(const struct process_table *table, uint32_t pid) {
    return bsearch(&(struct process){pid}, table->list, table->count, sizeof(struct process),
                   by_pid);
}

bool process_table_descends(const struct process_table *table, uint32_t pid, uint32_t ancestor) {
    /* Bounded, since PIDs that were reused while the table was read can make a circle. */
    const struct process *process = process_table_find(table, pid);
    for (int i = 0; process && i < MAX_GENERATIONS; i++) {
        if (process->parent == ancestor)
            return true;
        process = process_table_find(table, process->parent);
    }
    return false;
}

bool process_mentions(uint32_t pid, const char *name, int separator, const char *first,
                      const char *second) {
    AUTO_FCLOSE FILE *file = open_file(pid, name);
    AUTO_FREE char *entry = NULL;
    size_t size = 0;
    while (file && getdelim(&entry, &size, separator, file) > 0)
        if (strstr(entry, first) && strstr(entry, second))
            return true;
    return false;
}

bool process_maps(uint32_t pid, const char *text) {
    return process_mentions(pid, "maps", '\n', text, "");
}

int64_t process_age_ns(uint32_t pid) {
    char text[1024];
    proc_file_read((pid_t)pid, "stat", text, sizeof(text));
    const char *at = stat_field(text, STAT_START_FIELD);
    return at ? clock_ns(CLOCK_BOOTTIME) - strtoll(at, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK))
              : INT64_MAX;
}

char *process_command_line(uint32_t pid) {
    AUTO_FCLOSE FILE *file = open_file(pid, "cmdline");
    char *text = must(calloc(1, COMMAND_LINE_BYTES + 1));
    size_t length = file ? fread(text, 1, COMMAND_LINE_BYTES, file) : 0;
    while (length && !text[length - 1])
        length--;
    for (size_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
    return text;
}

bool process_is_in_cgroup(uint32_t pid, const char *name) {
    bool mounted = strncmp(name, CGROUP_MOUNT, strlen(CGROUP_MOUNT)) == 0;
    name += mounted ? strlen(CGROUP_MOUNT) : 0;
    bool anchored = mounted || *name == '/';
    name += strspn(name, "/");
    size_t length = strlen(name);
    while (length && name[length - 1] == '/')
        length--;

    AUTO_FCLOSE FILE *file = open_file(pid, "cgroup");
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
