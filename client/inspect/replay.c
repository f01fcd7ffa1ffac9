#include "replay.h"

#include "counter_plan.h"
#include "cupti/library.h"
#include "endpoint.h"
#include "kernel_name.h"
#include "loaded.h"
#include "recorder.h"
#include "sending.h"

#include <dlfcn.h>

/* Each takes about a second. */
#define MAX_REPLAYS 64

#define CALL(name, parameters) PROFILER_CALL(FACILITY_REPLAY, name, parameters)

static struct {
    size_t count;
    uint64_t keys[MAX_REPLAYS];
    bool told_of_limit;
    bool planned[UINT8_MAX + 1];
    struct counter_plan *plans[UINT8_MAX + 1];
} replays;

static struct {
    const struct launched *kernel;
    CUpti_RangeProfiler_Object *object;
    bool pushed;
    size_t data_bytes;
    uint8_t *data;
} current;

/* For the caller to free, or NULL. */
static char *demangle(const char *name) {
    static char *(*function)(const char *name, char *buffer, size_t *size, int *status);
    void *library = function ? NULL : loaded_open("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    if (library)
        function = dlsym(library, "__cxa_demangle");
    int status;
    return function ? function(name, NULL, NULL, &status) : NULL;
}

static bool is_chosen(const char *name) {
    const char *pattern = environment_get(ENV_KERNELS);
    AUTO_FREE char *plain = pattern && strncmp(name, "_Z", 2) == 0 ? demangle(name) : NULL;
    return kernel_name_matches(pattern, plain ? plain : name);
}

static uint64_t key_of(const struct launched *kernel) {
    return text_of(kernel->name).hash + kernel->device;
}

bool replay_wants(const struct launched *kernel) {
    for (size_t i = 0; i < replays.count; i++)
        if (replays.keys[i] == key_of(kernel))
            return false;
    /* NCCL's kernels wait for their peers, which would not run again. */
    if (strcasestr(kernel->name, "nccl") || !is_chosen(kernel->name) ||
        !profiler_load(FACILITY_REPLAY) ||
        (replays.planned[kernel->device] && !replays.plans[kernel->device]))
        return false;
    if (replays.count == MAX_REPLAYS && !replays.told_of_limit)
        recorder_diagnose(SEVERITY_WARNING,
                          "only the first %d kernels have counters; choose others with --kernel",
                          MAX_REPLAYS);
    replays.told_of_limit = replays.count == MAX_REPLAYS;
    return replays.count < MAX_REPLAYS;
}

static bool configure(const struct counter_plan *plan) {
    PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, size,
               .pRangeProfilerObject = current.object, .pMetricNames = (const char **)plan->names,
               .numMetrics = plan->count, .maxNumOfRanges = 1, .maxNumRangeTreeNodes = 1);
    if (!CALL(cuptiRangeProfilerGetCounterDataSize, &size))
        return false;
    current.data_bytes = size.counterDataSize;
    current.data = calloc(1, current.data_bytes);
    PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, prepare,
               .pRangeProfilerObject = current.object, .counterDataSize = current.data_bytes,
               .pCounterData = current.data);
    PARAMETERS(CUpti_RangeProfiler_SetConfig_Params, set, .pRangeProfilerObject = current.object,
               .configSize = plan->image_bytes, .pConfig = plan->image,
               .counterDataImageSize = current.data_bytes, .pCounterDataImage = current.data,
               .range = CUPTI_AutoRange, .replayMode = CUPTI_KernelReplay, .maxRangesPerPass = 1,
               .numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
    return current.data && CALL(cuptiRangeProfilerCounterDataImageInitialize, &prepare) &&
           CALL(cuptiRangeProfilerSetConfig, &set);
}

static void disable(void) {
    PARAMETERS(CUpti_RangeProfiler_Disable_Params, end, .pRangeProfilerObject = current.object);
    /* Otherwise CUPTI may still write to it. */
    if (CALL(cuptiRangeProfilerDisable, &end))
        free(current.data);
    memset(&current, 0, sizeof(current));
}

/* CUPTI 12.9 measures no kernel outside a pushed range, even where it makes the ranges itself. */
static bool push_range(void) {
    PARAMETERS(CUpti_RangeProfiler_PushRange_Params, push, .pRangeProfilerObject = current.object,
               .pRangeName = "gpud");
    return library_version() < FIRST_VERSION_OF_CUDA_13 && CALL(cuptiRangeProfilerPushRange, &push);
}

bool replay_start(const struct launched *kernel) {
    replays.keys[replays.count++] = key_of(kernel);
    if (!replays.planned[kernel->device])
        replays.plans[kernel->device] = counter_plan_new(kernel->first.context, kernel->device);
    replays.planned[kernel->device] = true;
    const struct counter_plan *plan = replays.plans[kernel->device];
    PARAMETERS(CUpti_RangeProfiler_Enable_Params, enable, .ctx = kernel->first.context);
    if (!plan || !CALL(cuptiRangeProfilerEnable, &enable))
        return false;
    current.kernel = kernel;
    current.object = enable.pRangeProfilerObject;
    PARAMETERS(CUpti_RangeProfiler_Start_Params, start, .pRangeProfilerObject = current.object);
    if (configure(plan) && CALL(cuptiRangeProfilerStart, &start)) {
        current.pushed = push_range();
        return true;
    }
    disable();
    return false;
}

static void send_counters(const struct launched *kernel) {
    const struct counter_plan *plan = replays.plans[kernel->device];
    double values[MAX_METRICS];
    PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, decode,
               .pRangeProfilerObject = current.object);
    PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluate, .pHostObject = plan->host,
               .pCounterDataImage = current.data, .counterDataImageSize = current.data_bytes,
               .ppMetricNames = (const char **)plan->names, .numMetrics = plan->count,
               .pMetricValues = values);
    PARAMETERS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info,
               .pCounterDataImage = current.data, .counterDataImageSize = current.data_bytes);
    if (!CALL(cuptiRangeProfilerDecodeData, &decode) ||
        !CALL(cuptiRangeProfilerGetCounterDataInfo, &info))
        return;
    if (!info.numTotalRanges)
        recorder_diagnose(SEVERITY_WARNING,
                          "%.200s has no counters: CUPTI measured nothing of its replay",
                          kernel->name);
    if (!info.numTotalRanges || !CALL(cuptiProfilerHostEvaluateToGpuValues, &evaluate))
        return;
    for (size_t i = 0; i < plan->count; i++)
        send_metric(kernel->device, kernel->name, plan->names[i], values[i], plan->asked_for[i]);
}

void replay_finish(bool launched) {
    PARAMETERS(CUpti_RangeProfiler_Stop_Params, stop, .pRangeProfilerObject = current.object);
    PARAMETERS(CUpti_RangeProfiler_PopRange_Params, pop, .pRangeProfilerObject = current.object);
    if (current.pushed)
        CALL(cuptiRangeProfilerPopRange, &pop);
    if (CALL(cuptiRangeProfilerStop, &stop) && launched)
        send_counters(current.kernel);
    if (launched)
        send_shortfall(SHORTFALL_REPLAYED, 1);
    disable();
}

void replay_end(void) {
    for (size_t i = 0; i < ARRAY_SIZE(replays.plans); i++)
        counter_plan_free(replays.plans[i]);
    memset(&replays, 0, sizeof(replays));
}
