#include "cpu_use.h"

#include "proc_file.h"
#include "throttling.h"

#include <dirent.h>
#include <inttypes.h>

#define PERIOD_NS (40 * NS_PER_MS)
#define LONGEST_ROW_NS NS_PER_S
/* A search reads a file for each thread, and a client can name any number of threads. */
#define SEARCH_PERIOD_NS (200 * NS_PER_MS)

struct reading {
    int64_t time_ns;
    int64_t running_ns;
    int64_t runnable_ns;
    int64_t throttled_ns; /* -1 if unknown */
};

struct caller {
    uint32_t tid;
    pid_t task; /* the daemon's number for it; 0 until it is found */
    struct reading last;
    int64_t stored_until_ns; /* from then until `last` it has slept */
};

struct cpu_use {
    struct trace *trace;
    uint32_t process;
    pid_t pid;
    bool examined;
    bool own_namespace;
    struct throttling throttling;
    int64_t sampled_ns;
    int64_t searched_ns;
    size_t count;
    struct caller callers[CPU_USE_MAX_THREADS];
};

struct cpu_use *cpu_use_new(struct trace *trace, uint32_t process, pid_t pid) {
    struct cpu_use *use = malloc(sizeof(*use));
    if (use)
        *use = (struct cpu_use){trace, process, pid};
    return use;
}

void cpu_use_free(struct cpu_use *use) {
    if (use)
        throttling_clear(&use->throttling);
    free(use);
}

void cpu_use_note_caller(struct cpu_use *use, uint32_t tid) {
    for (size_t i = 0; i < use->count; i++)
        if (use->callers[i].tid == tid)
            return;
    if (use->count < CPU_USE_MAX_THREADS)
        use->callers[use->count++] = (struct caller){tid};
}

/* The last of a task's numbers is that in its own PID namespace. Returns how many it has. */
static size_t read_numbers(pid_t pid, pid_t task, uint32_t *innermost) {
    char name[64];
    char status[4096];
    snprintf(name, sizeof(name), "task/%d/status", task);
    proc_file_read(pid, name, status, sizeof(status));
    size_t count = 0;
    char *end;
    for (const char *at = status_field(status, "NSpid"); *at && *at != '\n'; at = end, count++) {
        unsigned long number = strtoul(at, &end, 10);
        if (end == at)
            break;
        *innermost = (uint32_t)number;
    }
    return count;
}

static void examine(struct cpu_use *use) {
    char membership[8192];
    uint32_t inner_pid;
    proc_file_read(use->pid, "cgroup", membership, sizeof(membership));
    throttling_find(&use->throttling, membership, "/sys/fs/cgroup");
    use->own_namespace = read_numbers(use->pid, use->pid, &inner_pid) > 1;
    use->examined = true;
}

static void search_tasks(struct cpu_use *use) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task", use->pid);
    DIR *tasks = opendir(path);
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
        pid_t task = (pid_t)strtol(entry->d_name, NULL, 10);
        uint32_t tid = 0;
        if (!task || !read_numbers(use->pid, task, &tid))
            continue;
        for (size_t i = 0; i < use->count; i++)
            if (use->callers[i].tid == tid)
                use->callers[i].task = task;
    }
    if (tasks)
        closedir(tasks);
}

/* Returns false if that has to wait. */
static bool find_new_callers(struct cpu_use *use) {
    bool any = false;
    for (struct caller *caller = use->callers; caller < use->callers + use->count; caller++) {
        if (!use->own_namespace)
            caller->task = (pid_t)caller->tid;
        any |= !caller->task;
    }
    if (!any)
        return true;
    if (use->sampled_ns - use->searched_ns < SEARCH_PERIOD_NS)
        return false;
    use->searched_ns = use->sampled_ns;
    search_tasks(use);
    return true;
}

static bool read_task(pid_t pid, pid_t task, struct reading *reading) {
    char name[64];
    char text[128];
    char *end;
    snprintf(name, sizeof(name), "task/%d/schedstat", task);
    if (!proc_file_read(pid, name, text, sizeof(text)))
        return false;
    reading->time_ns = monotonic_ns();
    reading->running_ns = strtoll(text, &end, 10);
    reading->runnable_ns = strtoll(end, NULL, 10);
    /* A kernel that keeps no such times shows zeros. */
    return reading->running_ns > 0;
}

static void store_until(struct cpu_use *use, struct caller *caller, const struct reading *now) {
    const struct reading *last = &caller->last;
    if (now->time_ns == caller->stored_until_ns)
        return;
    WRITER_APPEND(use->trace->writer, TABLE_CPU, cell_integer(use->process),
                  cell_integer(caller->tid), trace_time(use->trace, caller->stored_until_ns),
                  cell_integer(now->time_ns - caller->stored_until_ns),
                  cell_integer(MAX(now->running_ns - last->running_ns, 0)),
                  cell_integer(MAX(now->runnable_ns - last->runnable_ns, 0)),
                  MIN(now->throttled_ns, last->throttled_ns) < 0
                      ? NULL_CELL
                      : cell_integer(MAX(now->throttled_ns - last->throttled_ns, 0)));
    caller->stored_until_ns = now->time_ns;
}

/* Samples in which nothing changed share a row. */
static void advance(struct cpu_use *use, struct caller *caller, const struct reading *now) {
    const struct reading *last = &caller->last;
    if (!last->time_ns) {
        caller->stored_until_ns = now->time_ns;
    } else if (now->running_ns != last->running_ns || now->throttled_ns != last->throttled_ns ||
               last->time_ns - caller->stored_until_ns >= LONGEST_ROW_NS) {
        store_until(use, caller, last);
        store_until(use, caller, now);
    }
    caller->last = *now;
}

void cpu_use_sample(struct cpu_use *use, bool last) {
    int64_t now_ns = monotonic_ns();
    if (!use->count || use->trace->full || (!last && now_ns - use->sampled_ns < PERIOD_NS))
        return;
    use->sampled_ns = now_ns;
    if (!use->examined)
        examine(use);
    bool searched = find_new_callers(use);

    struct reading now = {.throttled_ns = throttling_read_ns(&use->throttling)};
    for (size_t i = use->count; i > 0; i--) {
        struct caller *caller = &use->callers[i - 1];
        bool alive = caller->task && read_task(use->pid, caller->task, &now);
        if (alive)
            advance(use, caller, &now);
        if (last || !alive)
            store_until(use, caller, &caller->last);
        if (!alive && (caller->task || searched))
            *caller = use->callers[--use->count];
    }
}
