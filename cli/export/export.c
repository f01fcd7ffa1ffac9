#include "export.h"

#define ROWS_PER_CHECK 4096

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
