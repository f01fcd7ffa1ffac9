/* The part of CUPTI's stand-in that looks into kernels. See double.h.
 *
 * Only the kernel `reverse` of cuda_module.c has samples and counts. As on an H100: starting or
 * stopping the sampler beside another thread's call, or replaying beside the sampler, is fatal;
 * counts are zero while kernels are traced; a kernel that is replayed gets no times; and if modules
 * are watched before any record is on, samples go to no kernel. */
#include "cupti_double.h"

#include "base.h"

#include <cupti_pcsampling.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>

#define STALL "smsp__pcsamp_warps_issue_stalled_"

static const char *const reasons[] = {"smsp__pcsamp_sample_count",        STALL "long_scoreboard",
                                      STALL "long_scoreboard_not_issued", STALL "barrier",
                                      STALL "barrier_not_issued",         STALL "selected",
                                      STALL "selected_not_issued"};

/* For each launch. The first follows the load that it waits for, and the second the barrier. */
static const struct {
    uint32_t pc, reason, samples, idle;
} sampled[] = {{0xf0, 1, 70, 65}, {0x480, 3, 20, 15}, {0x4c0, 5, 10, 0}};

/* For each warp: the load, and the pmevent. The metrics are those that tallies.c asks for, in turn.
 */
#define METRICS 6
static const struct {
    uint32_t pc;
    uint64_t counts[METRICS];
} counted[] = {{0xa0, {1, 32, 32, 4}}, {0x480, {1, 32}}};

static struct state {
    atomic_bool sampling, counting, replaying;
    atomic_uint sampled_launches;
    atomic_ulong counted_warps;
} states[DOUBLE_DEVICES];

static atomic_bool watched_too_soon;
static char reverse[] = "reverse";

static struct state *state_of(CUcontext context) {
    return &states[double_device_of(context)];
}

bool kernels_note_work(const struct double_work *work) {
    struct state *state = &states[work->device];
    if (work->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        return true;
    if (strcmp(work->name, reverse) == 0) {
        state->sampled_launches += state->sampling;
        if (state->counting && !activity_is_enabled(work->kind))
            state->counted_warps += work->grid_x * work->block_x / 32;
    }
    if (state->replaying && strcmp(work->name, "fatal") == 0)
        callbacks_fail();
    return !state->replaying;
}

void kernels_note_watching(void) {
    if (!activity_is_enabled(CUPTI_ACTIVITY_KIND_MEMCPY))
        watched_too_soon = true;
}

bool kernels_any_on(void) {
    for (size_t i = 0; i < DOUBLE_DEVICES; i++)
        if (states[i].sampling || states[i].counting)
            return true;
    return false;
}

static void need_rest(void) {
    bool others = callbacks_any_other_call();
    nap_ns(2 * NS_PER_MS);
    if (others || callbacks_any_other_call() || double_knobs.captures)
        double_knobs.dead = true;
    double_wait_for_all_work();
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *parameters) {
    parameters->cubinCrc = *(const char *)parameters->cubin == 0x7f ? 0xabcdef0123 : 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *parameters) {
    FAIL_IF_TOLD_TO();
    need_rest();
    return double_is_privileged() ? CUPTI_SUCCESS : CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}

CUptiResult
cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *parameters) {
    *parameters->numStallReasons = ARRAY_SIZE(reasons);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *parameters) {
    for (uint32_t i = 0; i < ARRAY_SIZE(reasons); i++) {
        parameters->stallReasonIndex[i] = i;
        snprintf(parameters->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE, "%s", reasons[i]);
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams *parameters) {
    FAIL_IF_TOLD_TO();
    need_rest();
    state_of(parameters->ctx)->sampling = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams *parameters) {
    need_rest();
    state_of(parameters->ctx)->sampling = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *parameters) {
    need_rest();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *parameters) {
    FAIL_IF_TOLD_TO();
    CUpti_PCSamplingData *data = parameters->pcSamplingData;
    uint32_t launches = atomic_exchange(&state_of(parameters->ctx)->sampled_launches, 0);
    data->totalNumPcs = launches && !watched_too_soon ? ARRAY_SIZE(sampled) : 0;
    data->nonUsrKernelsTotalSamples = 2UL * launches;
    for (size_t i = 0; i < data->totalNumPcs; i++) {
        CUpti_PCSamplingPCData *pc = &data->pPcData[i];
        pc->cubinCrc = 0xabcdef0123;
        pc->pcOffset = sampled[i].pc;
        pc->functionName = reverse;
        pc->stallReasonCount = 3;
        pc->stallReason[0] = (CUpti_PCSamplingStallReason){0, sampled[i].samples * launches};
        pc->stallReason[1] =
            (CUpti_PCSamplingStallReason){sampled[i].reason, sampled[i].samples * launches};
        pc->stallReason[2] =
            (CUpti_PCSamplingStallReason){sampled[i].reason + 1, sampled[i].idle * launches};
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params *parameters) {
    static uint64_t asked;
    parameters->metric.metricId = asked++ % METRICS;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params *parameters) {
    FAIL_IF_TOLD_TO();
    need_rest();
    state_of(parameters->ctx)->counting = true;
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params *parameters) {
    parameters->numOfPatchedInstructionRecords = METRICS * ARRAY_SIZE(counted);
    parameters->numOfInstances = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params *parameters) {
    FAIL_IF_TOLD_TO();
    uint64_t warps = atomic_exchange(&state_of(parameters->ctx)->counted_warps, 0);
    for (size_t i = 0; i < parameters->numOfPatchedInstructionRecords; i++) {
        CUpti_SassMetrics_Data *row = &parameters->pMetricsData[i];
        size_t metric = i / ARRAY_SIZE(counted);
        row->cubinCrc = 0xcdef0123;
        row->functionName = reverse;
        row->pcOffset = counted[i % ARRAY_SIZE(counted)].pc;
        *row->pInstanceValues = (CUpti_SassMetrics_InstanceValue){
            metric, warps * counted[i % ARRAY_SIZE(counted)].counts[metric]};
    }
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params *parameters) {
    parameters->counterAvailabilityImageSize = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *parameters) {
    FAIL_IF_TOLD_TO();
    need_rest();
    if (state_of(parameters->ctx)->sampling)
        double_knobs.dead = true;
    parameters->pRangeProfilerObject = (CUpti_RangeProfiler_Object *)state_of(parameters->ctx);
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *parameters) {
    parameters->counterDataSize = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *parameters) {
    ((struct state *)parameters->pRangeProfilerObject)->replaying = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *parameters) {
    need_rest();
    ((struct state *)parameters->pRangeProfilerObject)->replaying = false;
    return CUPTI_SUCCESS;
}

static bool ever_pushed;

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params *parameters) {
    FAIL_IF_TOLD_TO();
    ever_pushed = true;
    return CUPTI_SUCCESS;
}

/* As CUPTI 12.9 does, an older one measures nothing outside a pushed range. */
CUptiResult
cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *parameters) {
    uint32_t version;
    cuptiGetVersion(&version);
    parameters->numTotalRanges = ever_pushed || version >= 130000;
    return CUPTI_SUCCESS;
}

#define SUCCEED(name, type)                          \
    CUptiResult name(__typeof__(type) *parameters) { \
        FAIL_IF_TOLD_TO();                           \
        return CUPTI_SUCCESS;                        \
    }

// clang-format off
SUCCEED(cuptiPCSamplingSetConfigurationAttribute, CUpti_PCSamplingConfigurationInfoParams)
SUCCEED(cuptiSassMetricsSetConfig, CUpti_SassMetricsSetConfig_Params)
SUCCEED(cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize_Params)
SUCCEED(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params)
SUCCEED(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params)
SUCCEED(cuptiRangeProfilerPopRange, CUpti_RangeProfiler_PopRange_Params)
SUCCEED(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params)
// clang-format on
