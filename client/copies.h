/* A process can hold several copies of this library: one that it links, say, and one named in
 * CUDA_INJECTION64_PATH. The first loaded owns the process, and the others pass every call to it
 * through the public functions, so copies of different releases work together. */
#pragma once

#include "gpud.h"

#include <stdbool.h>

struct entry_points {
    void (*range_push)(const char *name);
    void (*range_pop)(void);
    uint64_t (*range_start)(const char *name);
    void (*range_end)(uint64_t id);
    void (*mark)(const char *name);
    void (*counter)(const char *name, double value);
    int (*start)(const struct gpud_options *options);
    int (*stop)(void);
    int (*inject_cuda)(void);
    int (*inject_nvtx)(void *get_export_table);
    int (*inject_nvtx_extension)(void *module);
    int (*is_recording)(void);
    uint64_t (*task_range_start)(const char *name, uint64_t parent);
    void (*task_range_use)(uint64_t id, uintptr_t task, const uintptr_t *running);
    int (*connect)(const char *socket_path);
};

/* Returns whether another copy is the owner. Any thread may call it, any number of times. */
bool copies_find_owner(void);
/* Valid once copies_find_owner has returned true. */
const struct entry_points *copies_owner(void);
