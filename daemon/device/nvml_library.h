/* NVML, loaded by its soname. Only a driver child (child.h) calls it, since any call can hang. */
#pragma once

#include "samples.h"

#include <nvml.h>

#define NVML_FUNCTIONS(X)                         \
    X(nvmlInitWithFlags)                          \
    X(nvmlShutdown)                               \
    X(nvmlErrorString)                            \
    X(nvmlSystemGetDriverVersion)                 \
    X(nvmlSystemGetCudaDriverVersion)             \
    X(nvmlDeviceGetCount_v2)                      \
    X(nvmlDeviceGetHandleByIndex_v2)              \
    X(nvmlDeviceGetUUID)                          \
    X(nvmlDeviceGetMigDeviceHandleByIndex)        \
    X(nvmlDeviceGetName)                          \
    X(nvmlDeviceGetComputeRunningProcesses_v3)    \
    X(nvmlDeviceGetGraphicsRunningProcesses_v3)   \
    X(nvmlDeviceGetMPSComputeRunningProcesses_v3) \
    X(nvmlDeviceGetUtilizationRates)              \
    X(nvmlDeviceGetMemoryInfo_v2)                 \
    X(nvmlDeviceGetFieldValues)                   \
    X(nvmlDeviceGetPowerUsage)                    \
    X(nvmlDeviceGetClockInfo)                     \
    X(nvmlDeviceGetTemperature)                   \
    X(nvmlDeviceGetCurrentClocksThrottleReasons)  \
    X(nvmlEventSetCreate)                         \
    X(nvmlDeviceRegisterEvents)                   \
    X(nvmlEventSetWait_v2)                        \
    X(nvmlGpmSampleAlloc)                         \
    X(nvmlGpmSampleGet)                           \
    X(nvmlGpmMetricsGet)

/* Two are deprecated, but drivers for CUDA 12.0 do not have their successors. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
extern struct nvml_functions {
#define X(name) __typeof__(name) *(name);
    NVML_FUNCTIONS(X)
#undef X
} nvml;
#pragma GCC diagnostic pop

#define NVML_CALL(name, ...) (nvml.name ? nvml.name(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND)

/* Loads and initialises it. Returns 0, -ENOENT if it is not installed, or -EIO. */
int nvml_start(char error[NVML_ERROR_BYTES]);
/* Returns whether the call succeeded. If not, and `error` is still empty, says so there. */
bool nvml_check(nvmlReturn_t result, const char *doing, char error[NVML_ERROR_BYTES]);

/* The processes on one GPU, each once. Returns how many. */
size_t nvml_list_users(nvmlDevice_t device, struct gpu_user users[MAX_GPU_USERS],
                       char error[NVML_ERROR_BYTES]);
