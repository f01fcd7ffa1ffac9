/* The parts of CUPTI that look into kernels, which an older one may lack. Call all of this under
 * OWN_CALLS and the collector's lock. */
#pragma once

#include "cupti/library.h"

#include <cupti_pcsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

#define SAMPLING_FUNCTIONS(X)                   \
    X(cuptiPCSamplingDisable)                   \
    X(cuptiPCSamplingEnable)                    \
    X(cuptiPCSamplingGetData)                   \
    X(cuptiPCSamplingGetNumStallReasons)        \
    X(cuptiPCSamplingGetStallReasons)           \
    X(cuptiPCSamplingSetConfigurationAttribute) \
    X(cuptiPCSamplingStart)                     \
    X(cuptiPCSamplingStop)
#define TALLY_FUNCTIONS(X)               \
    X(cuptiSassMetricsEnable)            \
    X(cuptiSassMetricsFlushData)         \
    X(cuptiSassMetricsGetDataProperties) \
    X(cuptiSassMetricsGetProperties)     \
    X(cuptiSassMetricsSetConfig)
#define REPLAY_FUNCTIONS(X)                         \
    X(cuptiProfilerGetCounterAvailability)          \
    X(cuptiProfilerHostConfigAddMetrics)            \
    X(cuptiProfilerHostDeinitialize)                \
    X(cuptiProfilerHostEvaluateToGpuValues)         \
    X(cuptiProfilerHostGetConfigImage)              \
    X(cuptiProfilerHostGetConfigImageSize)          \
    X(cuptiProfilerHostInitialize)                  \
    X(cuptiRangeProfilerCounterDataImageInitialize) \
    X(cuptiRangeProfilerDecodeData)                 \
    X(cuptiRangeProfilerDisable)                    \
    X(cuptiRangeProfilerEnable)                     \
    X(cuptiRangeProfilerGetCounterDataInfo)         \
    X(cuptiRangeProfilerGetCounterDataSize)         \
    X(cuptiRangeProfilerPopRange)                   \
    X(cuptiRangeProfilerPushRange)                  \
    X(cuptiRangeProfilerSetConfig)                  \
    X(cuptiRangeProfilerStart)                      \
    X(cuptiRangeProfilerStop)
#define COMMON_FUNCTIONS(X) X(cuptiDeviceGetChipName) X(cuptiGetCubinCrc) X(cuptiProfilerInitialize)

extern struct profiler_functions {
#define X(name) __typeof__(name) *(name);
    SAMPLING_FUNCTIONS(X)
    TALLY_FUNCTIONS(X)
    REPLAY_FUNCTIONS(X)
    COMMON_FUNCTIONS(X)
#undef X
} profiler;

enum facility {
    FACILITY_SAMPLING,
    FACILITY_TALLIES,
    FACILITY_REPLAY,
    FACILITY_COUNT
};

/* At the start of a session. */
void profiler_reset(void);
/* It may load libraries, so it comes before a hold. */
bool profiler_load(enum facility facility);
/* Returns whether `result` is a success. A facility's first failure goes into the trace. */
bool profiler_check(enum facility facility, CUptiResult result, const char *call);
/* NULL after a failure. */
const char *profiler_chip(enum facility facility, uint8_t device);

/* Declares a call's parameters, with their size and then these. */
#define PARAMETERS(type, name, ...) type name = {.structSize = type##_STRUCT_SIZE, __VA_ARGS__}
#define PROFILER_CALL(facility, name, parameters) \
    profiler_check(facility, profiler.name(parameters), #name)
