#include "export.h"

#define ROWS_PER_CHECK 4096

extern const char stacks_sql[];

struct feed {
    const struct export *export;
    void (*take)(void *context, const struct cell *row);
    void *context;
    size_t rows;
};

static int feed_row(void *context, const struct cell *row) {
    struct feed *feed = context;
    feed->take(feed->context, row);
    if (++feed->rows % ROWS_PER_CHECK)
        return 0;
    say_still_working();
    return ferror(feed->export->out) ? -EIO : 0;
}

int export_each(const struct export *export, const char *sql,
                void (*take)(void *context, const struct cell *row), void *context) {
    return study_each(export->study, sql, feed_row, &(struct feed){export, take, context},
                      export->failure);
}

static const char *memory_name(const struct cell *kind) {
    static const char *const names[] = {"Unknown", "Pageable", "Pinned",        "Device",
                                        "Array",   "Managed",  "Device Static", "Managed Static"};
    return names[(uint64_t)kind->integer < ARRAY_SIZE(names) ? kind->integer : 0];
}

const char *export_work_name(const struct cell *row, char text[WORK_NAME_BYTES]) {
    const char *direction = copy_direction_name(row[DEVICE_DIRECTION].integer);
    switch (row[DEVICE_KIND].integer) {
    case WORK_KERNEL:
        return text_or(&row[DEVICE_NAME], "(unnamed kernel)");
    case WORK_COPY:
        snprintf(text, WORK_NAME_BYTES, "Memcpy %s (%s -> %s)", direction ? direction : "?",
                 memory_name(&row[DEVICE_SOURCE_MEMORY]), memory_name(&row[DEVICE_TARGET_MEMORY]));
        return text;
    default:
        return row[DEVICE_KIND].integer == WORK_MEMSET ? "Memset" : "Graph";
    }
}

/* The columns of stacks.sql. */
enum {
    STACK_NAME,
    STACK_KIND,
    STACK_DIRECTION,
    STACK_COUNT,
    STACK_TIME,
    STACK_PATH
};

struct stack_feed {
    void (*take)(void *context, const struct stack *stack);
    void *context;
};

/* A path is its names, each after its length in bytes and a space. */
static void take_stack(void *context, const struct cell *row) {
    const struct stack_feed *feed = context;
    struct stack stack = {.count = row[STACK_COUNT].integer, .gpu_ns = row[STACK_TIME].integer};
    AUTO_FREE char *path = must(strdup(text_or(&row[STACK_PATH], "")));
    char *end = path + strlen(path);
    for (char *at = path; at < end && stack.depth < MAX_STACK_DEPTH - 1;) {
        char *name;
        size_t length = strtoul(at, &name, 10);
        if (*name++ != ' ')
            break;
        *at = '\0';
        stack.frames[stack.depth++] = name;
        at = name + MIN(length, (size_t)(end - name));
    }
    char copy[WORK_NAME_BYTES];
    const char *direction = copy_direction_name(row[STACK_DIRECTION].integer);
    snprintf(copy, sizeof(copy), "memcpy %s", direction ? direction : "?");
    const char *names[] = {text_or(&row[STACK_NAME], "(unnamed kernel)"), copy, "memset", "graph"};
    stack.frames[stack.depth++] = names[row[STACK_KIND].integer];
    feed->take(feed->context, &stack);
}

int export_each_stack(const struct export *export,
                      void (*take)(void *context, const struct stack *stack), void *context) {
    return export_each(export, stacks_sql, take_stack, &(struct stack_feed){take, context});
}
