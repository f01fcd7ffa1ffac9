/* What the stand-ins in different processes share, as files WHAT.GPU in $DOUBLE_NODE.
 *
 *   work      the driver lists the kernels there that are named dram… or tensor…
 *   counters  locked by whoever has them
 * And from a test:
 *   hang      NVML's calls about that GPU do not return while it is there; for GPU 8, its start
 *   lost      they fail while it is there
 *   full      it has no memory free
 *   xid       the number of an error to report once
 *   throttle  NVML's bits
 *   overflow  the counters' buffer overflows, once */
#pragma once

#include "base.h"
#include "double.h"

#include <string.h>

static inline const char *node_path(const char *what, int gpu, char path[PATH_MAX]) {
    const char *directory = getenv(DOUBLE_NODE_VARIABLE);
    snprintf(path, PATH_MAX, "%s/%s.%d", directory ? directory : "/nowhere", what, gpu);
    return path;
}

static inline bool node_has(const char *what, int gpu) {
    char path[PATH_MAX];
    return access(node_path(what, gpu, path), F_OK) == 0;
}

static inline unsigned long long node_number(const char *what, int gpu) {
    char path[PATH_MAX], text[32];
    read_small_file(node_path(what, gpu, path), text, sizeof(text));
    return strtoull(text, NULL, 0);
}

struct node_work {
    int64_t start_ns;
    int64_t end_ns;
    int64_t is_tensor;
};

static inline void node_note_work(int gpu, const struct double_work *work) {
    char path[PATH_MAX];
    bool tensor = work->name && strncmp(work->name, "tensor", 6) == 0;
    if (!tensor && !(work->name && strncmp(work->name, "dram", 4) == 0))
        return;
    AUTO_FCLOSE FILE *file = fopen(node_path("work", gpu, path), "ae");
    if (file)
        fwrite(&(struct node_work){work->start_ns, work->end_ns, tensor}, sizeof(struct node_work),
               1, file);
}

/* Percentages. Such a kernel keeps all SMs active, and its own unit at 90. */
struct node_activity {
    double sm, tensor, dram;
};

static inline struct node_activity node_activity(int gpu, int64_t start_ns, int64_t end_ns) {
    char path[PATH_MAX];
    struct node_activity activity = {0};
    AUTO_FCLOSE FILE *file = fopen(node_path("work", gpu, path), "re");
    for (struct node_work work; file && fread(&work, sizeof(work), 1, file);) {
        double share = (double)MAX(MIN(end_ns, work.end_ns) - MAX(start_ns, work.start_ns), 0) /
                       (double)(end_ns - start_ns);
        activity.sm += 100 * share;
        *(work.is_tensor ? &activity.tensor : &activity.dram) += 90 * share;
    }
    return activity;
}
