/* What NVML says of the node's GPUs and of the processes that use them. NVML is loaded at the first
 * survey and shut down after each, so that an idle daemon holds no GPU open. */
#pragma once

#include "base.h"

#define MAX_GPUS 64
#define MAX_GPU_PROCESSES 4096
#define GPU_UUID_BYTES 96

struct gpu_process {
    pid_t pid;
    uint64_t gpus;  /* a bit for each index */
    uint64_t bytes; /* 0 if unknown */
};

struct survey {
    char error[192]; /* empty, or why processes may be missing */
    bool not_installed;
    bool has_driver;
    char driver[80];
    int cuda_version; /* as 13000 for 13.0 */
    unsigned gpu_count;
    char uuids[MAX_GPUS][GPU_UUID_BYTES];
    size_t process_count;
    struct gpu_process processes[MAX_GPU_PROCESSES];
};

/* Any thread but the control loop's: it can block. */
void survey_take(struct survey *survey);
const struct gpu_process *survey_find(const struct survey *survey, pid_t pid);
