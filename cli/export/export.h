/* The formats of gpuctl export, one file each. All but the web page stream, in bounded memory: what
 * has to be sorted, SQLite sorts on disk. A writer may leave errors of `out` to its caller. */
#pragma once

#include "study/study.h"

struct export {
    struct study *study;
    const struct arguments *arguments;
    FILE *out;
    struct failure *failure;
};

int export_html(const struct export *export);
int export_perfetto(const struct export *export);
int export_kineto(const struct export *export);
int export_nsys(const struct export *export);
int export_pprof(const struct export *export);
int export_folded(const struct export *export);

/* As study_each, but it shows progress, and ends once `out` has failed. */
int export_each(const struct export *export, const char *sql,
                void (*take)(void *context, const struct cell *row), void *context);

static inline const char *text_or(const struct cell *cell, const char *otherwise) {
    return cell->type == CELL_TEXT ? cell->bytes : otherwise;
}

extern const char all_threads_sql[];

/* The ranges and calls of each thread, outer ones first. */
extern const char host_events_sql[];

enum host_column {
    HOST_PROCESS,
    HOST_PID,
    HOST_TID,
    HOST_START,
    HOST_DURATION,
    HOST_IS_CALL,
    HOST_NAME,
    HOST_DOMAIN,
    HOST_PAYLOAD,
    HOST_OPEN,
    HOST_LAUNCH /* its id, if it is a call that launches work */
};

/* The work of each stream, in order. */
extern const char device_events_sql[];

enum device_column {
    DEVICE_PROCESS,
    DEVICE_DEVICE,
    DEVICE_STREAM,
    DEVICE_START,
    DEVICE_DURATION,
    DEVICE_KIND,
    DEVICE_LAUNCH, /* its id */
    DEVICE_LAUNCHED,
    DEVICE_GRAPH,
    DEVICE_CONTEXT,
    DEVICE_NAME,
    DEVICE_RANGE,
    DEVICE_BYTES,
    DEVICE_DIRECTION,
    DEVICE_SOURCE_MEMORY,
    DEVICE_TARGET_MEMORY,
    DEVICE_GRID,
    DEVICE_BLOCK,
    DEVICE_REGISTERS,
    DEVICE_SHARED_BYTES
};

#define WORK_NAME_BYTES 64

/* A kernel's own name, or else one such as "Memcpy HtoD (Pinned -> Device)" in `text`. */
const char *export_work_name(const struct cell *row, char text[WORK_NAME_BYTES]);

/* Values over time: the job's counters, device memory and samples, and each thread's use of the
 * CPU. */
extern const char counter_events_sql[];

enum counter_column {
    COUNTER_PROCESS, /* NULL for the node's */
    COUNTER_PID,
    COUNTER_NAME,
    COUNTER_TIME,
    COUNTER_VALUE
};
