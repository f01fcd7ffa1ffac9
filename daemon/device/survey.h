/* What NVML says of the node's GPUs and of the processes that use them. Each survey is the work of
 * a driver child, so an idle daemon holds no GPU open. */
#pragma once

#include "samples.h"

#define MAX_GPU_PROCESSES 4096
#define MAX_GPU_INSTANCES 8
#define SURVEY_PATIENCE_S 10

struct gpu_process {
    pid_t pid;
    uint64_t gpus;  /* a bit for each index */
    uint64_t bytes; /* 0 if unknown */
};

struct survey {
    char error[NVML_ERROR_BYTES]; /* empty, or why processes may be missing */
    bool not_installed;
    bool has_driver;
    char driver[80];
    int cuda_version; /* as 13000 for 13.0 */
    unsigned gpu_count;
    char uuids[MAX_GPUS][GPU_UUID_BYTES];
    char instance_uuids[MAX_GPUS][MAX_GPU_INSTANCES][GPU_UUID_BYTES]; /* under MIG */
    size_t process_count;
    struct gpu_process processes[MAX_GPU_PROCESSES];
};

/* Any thread but the control loop's: it can block for SURVEY_PATIENCE_S. */
void survey_take(struct survey *survey);
/* Empties it, and says that no answer came. */
void survey_give_up(struct survey *survey);
void survey_add_users(struct survey *survey, unsigned gpu, const struct gpu_user *users,
                      size_t count);
const struct gpu_process *survey_find(const struct survey *survey, pid_t pid);
