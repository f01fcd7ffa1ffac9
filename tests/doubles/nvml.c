/* The stand-in for libnvidia-ml. See double.h. */
#include "node.h"

#include <dirent.h>
#include <errno.h>
#include <nvml.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

char double_nvml_devices[DOUBLE_DEVICES + DOUBLE_INSTANCES];

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    while (node_has("hang", DOUBLE_DEVICES))
        nap_ns(10 * NS_PER_MS);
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
    *device = (nvmlDevice_t)&double_nvml_devices[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *instance) {
    if ((char *)device != &double_nvml_devices[DOUBLE_DEVICES - 1] || index >= DOUBLE_INSTANCES)
        return NVML_ERROR_NOT_FOUND;
    return nvmlDeviceGetHandleByIndex_v2(DOUBLE_DEVICES + index, instance);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
    unsigned two = (DOUBLE_UUID_BYTE + (unsigned)((char *)device - double_nvml_devices)) * 0x101;
    snprintf(uuid, size, "%s-%04x%04x-%04x-%04x-%04x-%04x%04x%04x",
             (char *)device < &double_nvml_devices[DOUBLE_DEVICES] ? "GPU" : "MIG", two, two, two,
             two, two, two, two, two);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
    snprintf(name, size, DOUBLE_DEVICE_NAME);
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) {
    return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "580.0 (stand-in)");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
    const char *named = getenv("DOUBLE_DRIVER_VERSION");
    *version = named ? (int)strtol(named, NULL, 10) : 13000;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *infos) {
    if (node_has("lost", (int)((char *)device - double_nvml_devices)))
        return NVML_ERROR_GPU_IS_LOST;
    const char *path = getenv("DOUBLE_OTHER_PIDS") ? NULL : getenv(DOUBLE_NODE_VARIABLE);
    DIR *directory = path ? opendir(path) : NULL;
    unsigned found = 0;
    for (const struct dirent *entry; directory && found < *count && (entry = readdir(directory));) {
        char *rest;
        pid_t pid = (pid_t)strtol(entry->d_name, &rest, 10);
        if (pid > 0 && strtol(rest + 1, NULL, 10) == (char *)device - double_nvml_devices &&
            (kill(pid, 0) == 0 || errno == EPERM))
            infos[found++] = (nvmlProcessInfo_t){(unsigned)pid, DOUBLE_PROCESS_BYTES};
    }
    if (directory)
        closedir(directory);
    *count = found;
    return NVML_SUCCESS;
}
