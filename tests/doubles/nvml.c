/* The stand-in for libnvidia-ml. See double.h. */
#include "double.h"

#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>

static char devices[DOUBLE_DEVICES];

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    return getenv("DOUBLE_NO_DRIVER") ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    *count = DOUBLE_DEVICES;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    *device = (nvmlDevice_t)&devices[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
    unsigned two = (DOUBLE_UUID_BYTE + (unsigned)((char *)device - devices)) * 0x101;
    snprintf(uuid, size, "GPU-%04x%04x-%04x-%04x-%04x-%04x%04x%04x", two, two, two, two, two, two,
             two, two);
    return NVML_SUCCESS;
}
