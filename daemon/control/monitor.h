/* The latest that NVML has said of every GPU, five times a second. Its child runs only while
 * something wants that, so an idle daemon holds no GPU open. Readings go on to sampling.h. */
#pragma once

#include "daemon.h"
#include "device/survey.h"

/* So long without a reading, a GPU's calls are taken to hang. */
#define MONITOR_SILENCE_NS (5 * NS_PER_S)

struct gpu {
    char uuid[GPU_UUID_BYTES]; /* empty if it cannot be opened */
    char name[GPU_NAME_BYTES];
    int64_t heard_ns; /* when the reading came, or 0 */
    struct gpu_reading reading;
    size_t user_count;
    struct gpu_user *users;

    /* Since the daemon's start. Activity is summed over time: seconds at 100%, or bytes. */
    bool counted[ACTIVITY_COUNT];
    double totals[ACTIVITY_COUNT];
    double counted_s;
    uint64_t xid_count;
    uint32_t last_xid;
};

struct node_gpus {
    char error[NVML_ERROR_BYTES]; /* empty, or why none is being read */
    size_t count;
    struct gpu list[MAX_GPUS];
};

extern struct node_gpus node_gpus;

/* Whether a user could ask NVML about every GPU anyway, or is let. */
static inline bool sees_all_gpus(uid_t uid, bool admin) {
    return admin || uid == geteuid();
}

void monitor_start(struct daemon *daemon);
/* Has it run for the next two seconds. */
void monitor_want(void);
/* Whether it has been too short a time to have read each GPU. */
bool monitor_is_starting(void);
bool monitor_is_current(const struct gpu *gpu);
/* Why a GPU's reading is not current. */
const char *monitor_explain_silence(void);
/* Fills in the processes, from the current readings. */
void monitor_survey(struct survey *survey);
