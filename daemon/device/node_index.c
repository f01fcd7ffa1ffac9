#include "node_index.h"

#include "survey.h"

#include <pthread.h>
#include <string.h>

#define RELIST_NS (60 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct survey survey;
static int64_t listed_ns;

/* The driver's API gives the same sixteen bytes for both, so only NVML tells GPU- from MIG-. */
static bool take_if_same(const char *listed, char *uuid) {
    size_t prefix = strlen("GPU-");
    bool same = strcmp(listed + prefix, uuid + prefix) == 0;
    if (same)
        memcpy(uuid, listed, prefix);
    return same;
}

static int find(char *uuid) {
    for (int i = 0; i < MAX_GPUS; i++) {
        if (take_if_same(survey.uuids[i], uuid))
            return i;
        for (int j = 0; j < MAX_GPU_INSTANCES; j++)
            if (take_if_same(survey.instance_uuids[i][j], uuid))
                return i;
    }
    return survey.has_driver ? -ENODEV : -ENOSYS;
}

int node_index_of(char *uuid) {
    pthread_mutex_lock(&lock);
    if (find(uuid) < 0 && (!listed_ns || monotonic_ns() - listed_ns > RELIST_NS)) {
        survey_take(&survey);
        listed_ns = monotonic_ns();
    }
    int index = find(uuid);
    pthread_mutex_unlock(&lock);
    return index;
}
