#include "survey.h"

#include <dlfcn.h>
#include <nvml.h>
#include <pthread.h>
#include <string.h>

/* Drivers for CUDA 12 have them all. */
#define NVML_FUNCTIONS(X)                       \
    X(nvmlInitWithFlags)                        \
    X(nvmlShutdown)                             \
    X(nvmlErrorString)                          \
    X(nvmlSystemGetDriverVersion)               \
    X(nvmlSystemGetCudaDriverVersion)           \
    X(nvmlDeviceGetCount_v2)                    \
    X(nvmlDeviceGetHandleByIndex_v2)            \
    X(nvmlDeviceGetUUID)                        \
    X(nvmlDeviceGetComputeRunningProcesses_v3)  \
    X(nvmlDeviceGetGraphicsRunningProcesses_v3) \
    X(nvmlDeviceGetMPSComputeRunningProcesses_v3)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
#define X(name) __typeof__(name) *(name);
    NVML_FUNCTIONS(X)
#undef X
} nvml;

static bool load(struct survey *survey) {
    static void *library;
    if (!library)
        library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        survey->not_installed = true;
        snprintf(survey->error, sizeof(survey->error),
                 "NVIDIA's libnvidia-ml.so.1 is not installed");
        return false;
    }
#define X(name) nvml.name = dlsym(library, #name);
    NVML_FUNCTIONS(X)
#undef X
    if (nvml.nvmlInitWithFlags && nvml.nvmlShutdown && nvml.nvmlDeviceGetCount_v2 &&
        nvml.nvmlDeviceGetHandleByIndex_v2 && nvml.nvmlDeviceGetUUID)
        return true;
    snprintf(survey->error, sizeof(survey->error), "the driver's NVML is too old");
    return false;
}

static bool check(struct survey *survey, nvmlReturn_t result, const char *doing) {
    if (result != NVML_SUCCESS && !*survey->error)
        snprintf(survey->error, sizeof(survey->error), "NVML cannot %s: %s (%d)", doing,
                 nvml.nvmlErrorString ? nvml.nvmlErrorString(result) : "error", (int)result);
    return result == NVML_SUCCESS;
}

const struct gpu_process *survey_find(const struct survey *survey, pid_t pid) {
    for (size_t i = 0; i < survey->process_count; i++)
        if (survey->processes[i].pid == pid)
            return &survey->processes[i];
    return NULL;
}

static void add_process(struct survey *survey, unsigned gpu, const nvmlProcessInfo_t *info) {
    struct gpu_process *process = (struct gpu_process *)survey_find(survey, (pid_t)info->pid);
    if (!process && survey->process_count == MAX_GPU_PROCESSES) {
        check(survey, NVML_ERROR_INSUFFICIENT_SIZE, "list so many processes");
        return;
    }
    if (!process)
        process = &survey->processes[survey->process_count++];
    /* One that both computes and draws is in two lists, with the same memory. */
    if (!(process->gpus >> gpu & 1) &&
        info->usedGpuMemory != (unsigned long long)NVML_VALUE_NOT_AVAILABLE)
        process->bytes += info->usedGpuMemory;
    process->pid = (pid_t)info->pid;
    process->gpus |= UINT64_C(1) << gpu;
}

static void list_processes(struct survey *survey, unsigned gpu, nvmlDevice_t device) {
    static nvmlProcessInfo_t infos[MAX_GPU_PROCESSES];
    __typeof__(nvmlDeviceGetComputeRunningProcesses_v3) *const lists[] = {
        nvml.nvmlDeviceGetComputeRunningProcesses_v3, nvml.nvmlDeviceGetGraphicsRunningProcesses_v3,
        nvml.nvmlDeviceGetMPSComputeRunningProcesses_v3};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        unsigned count = MAX_GPU_PROCESSES;
        nvmlReturn_t result =
            lists[i] ? lists[i](device, &count, infos) : NVML_ERROR_FUNCTION_NOT_FOUND;
        /* Not every GPU draws, or has MPS. */
        if (i == 0)
            check(survey, result, "list the processes");
        for (unsigned j = 0; j < count && result == NVML_SUCCESS; j++)
            add_process(survey, gpu, &infos[j]);
    }
}

static void list_all(struct survey *survey) {
    survey->has_driver = true;
    if (nvml.nvmlSystemGetDriverVersion)
        nvml.nvmlSystemGetDriverVersion(survey->driver, sizeof(survey->driver));
    if (nvml.nvmlSystemGetCudaDriverVersion)
        nvml.nvmlSystemGetCudaDriverVersion(&survey->cuda_version);
    check(survey, nvml.nvmlDeviceGetCount_v2(&survey->gpu_count), "count the GPUs");
    survey->gpu_count = MIN(survey->gpu_count, MAX_GPUS);
    for (unsigned i = 0; i < survey->gpu_count; i++) {
        nvmlDevice_t device;
        if (!check(survey, nvml.nvmlDeviceGetHandleByIndex_v2(i, &device), "open every GPU"))
            continue;
        nvml.nvmlDeviceGetUUID(device, survey->uuids[i], GPU_UUID_BYTES);
        list_processes(survey, i, device);
    }
}

void survey_take(struct survey *survey) {
    memset(survey, 0, sizeof(*survey));
    pthread_mutex_lock(&lock);
    if (load(survey) && check(survey, nvml.nvmlInitWithFlags(0), "start")) {
        list_all(survey);
        nvml.nvmlShutdown();
    }
    pthread_mutex_unlock(&lock);
}
