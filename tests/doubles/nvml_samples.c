/* The part of NVML's stand-in that gives samples and events. See node.h. */
#include "node.h"

#include <nvml.h>

#define GPM_REFRESH_NS (100 * NS_PER_MS)

struct nvmlGpmSample_st {
    int gpu;
    int64_t time_ns;
};

static int index_of(nvmlDevice_t device) {
    int gpu = (int)((char *)device - double_nvml_devices);
    while (node_has("hang", gpu))
        nap_ns(10 * NS_PER_MS);
    return gpu;
}

static nvmlReturn_t result_for(nvmlDevice_t device) {
    return node_has("lost", index_of(device)) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *use) {
    int64_t now_ns = monotonic_ns();
    use->gpu = (unsigned)node_activity(index_of(device), now_ns - 2 * GPM_REFRESH_NS, now_ns).sm;
    return result_for(device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    memory->total = UINT64_C(80) << 30;
    memory->used = node_has("full", index_of(device)) ? memory->total : UINT64_C(1) << 30;
    return result_for(device);
}

/* It tells the GPUs apart. */
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) {
    *milliwatts = (100 + (unsigned)index_of(device)) * 1000;
    return result_for(device);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    *mhz = 1980;
    return type == NVML_CLOCK_SM ? result_for(device) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned *celsius) {
    *celsius = 40;
    return result_for(device);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *reasons) {
    *reasons = node_number("throttle", index_of(device));
    return result_for(device);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    *sample = calloc(1, sizeof(**sample));
    return NVML_SUCCESS;
}

/* As on the H100, the counts are those of the driver's last refresh. */
nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    *sample = (struct nvmlGpmSample_st){index_of(device),
                                        monotonic_ns() / GPM_REFRESH_NS * GPM_REFRESH_NS};
    return getenv("DOUBLE_NO_GPM") ? NVML_ERROR_NOT_SUPPORTED : result_for(device);
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *get) {
    struct node_activity activity =
        node_activity(get->sample1->gpu, get->sample1->time_ns, get->sample2->time_ns);
    for (nvmlGpmMetric_t *metric = get->metrics; metric < get->metrics + get->numMetrics;
         metric++) {
        unsigned id = metric->metricId;
        metric->nvmlReturn =
            id >= NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
        metric->value = id == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? activity.tensor
                        : id == NVML_GPM_METRIC_DRAM_BW_UTIL  ? activity.dram
                        : id <= NVML_GPM_METRIC_SM_UTIL       ? activity.sm
                                                              : 1;
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    *set = NULL;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set) {
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned limit_ms) {
    char path[PATH_MAX];
    nap_ns(MIN(limit_ms, 100) * NS_PER_MS);
    for (int gpu = 0; gpu < DOUBLE_DEVICES; gpu++) {
        *event = (nvmlEventData_t){(nvmlDevice_t)&double_nvml_devices[gpu],
                                   nvmlEventTypeXidCriticalError, node_number("xid", gpu)};
        if (event->eventData && unlink(node_path("xid", gpu, path)) == 0)
            return NVML_SUCCESS;
    }
    return NVML_ERROR_TIMEOUT;
}
