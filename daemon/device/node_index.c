#include "node_index.h"

#include "base.h"

#include <dlfcn.h>
#include <nvml.h>
#include <pthread.h>
#include <string.h>

#define MAX_DEVICES 64
#define RELIST_NS (60 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char uuids[MAX_DEVICES][NVML_DEVICE_UUID_V2_BUFFER_SIZE];
static int64_t listed_ns;
static int listing_error;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration
#define FIND(library, name) __typeof__(name) *name##_ = dlsym(library, #name)

/* NVML is shut down again, so that an idle daemon holds no GPU open. */
static int list_devices(void) {
    static void *library;
    if (!library)
        library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library)
        return -ENOSYS;
    FIND(library, nvmlInitWithFlags);
    FIND(library, nvmlShutdown);
    FIND(library, nvmlDeviceGetCount_v2);
    FIND(library, nvmlDeviceGetHandleByIndex_v2);
    FIND(library, nvmlDeviceGetUUID);
    if (!nvmlInitWithFlags_ || !nvmlShutdown_ || !nvmlDeviceGetCount_v2_ ||
        !nvmlDeviceGetHandleByIndex_v2_ || !nvmlDeviceGetUUID_ ||
        nvmlInitWithFlags_(0) != NVML_SUCCESS)
        return -ENOSYS;

    unsigned count = 0;
    nvmlDeviceGetCount_v2_(&count);
    memset(uuids, 0, sizeof(uuids));
    for (unsigned i = 0; i < MIN(count, MAX_DEVICES); i++) {
        nvmlDevice_t device;
        if (nvmlDeviceGetHandleByIndex_v2_(i, &device) == NVML_SUCCESS)
            nvmlDeviceGetUUID_(device, uuids[i], sizeof(uuids[i]));
    }
    nvmlShutdown_();
    return 0;
}

static int find(const char *uuid) {
    for (int i = 0; i < MAX_DEVICES; i++)
        if (strcmp(uuids[i], uuid) == 0)
            return i;
    return listing_error ? listing_error : -ENODEV;
}

int node_index_of(const char *uuid) {
    pthread_mutex_lock(&lock);
    if (find(uuid) < 0 && (!listed_ns || monotonic_ns() - listed_ns > RELIST_NS)) {
        listing_error = list_devices();
        listed_ns = monotonic_ns();
    }
    int index = find(uuid);
    pthread_mutex_unlock(&lock);
    return index;
}
