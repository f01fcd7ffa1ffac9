/* Finds and loads CUPTI. It is never linked, since a copy that does not fit the application's
 * runtime can break the application, and never unloaded. */
#pragma once

#include <cupti.h>
#include <limits.h>
#include <stdbool.h>

#define CUPTI_FUNCTIONS(X)               \
    X(cuptiActivityDisable)              \
    X(cuptiActivityEnable)               \
    X(cuptiActivityFlushAll)             \
    X(cuptiActivityGetNextRecord)        \
    X(cuptiActivityGetNumDroppedRecords) \
    X(cuptiActivityRegisterCallbacks)    \
    X(cuptiEnableCallback)               \
    X(cuptiFinalize)                     \
    X(cuptiGetCallbackName)              \
    X(cuptiGetResultString)              \
    X(cuptiGetStreamIdEx)                \
    X(cuptiGetTimestamp)                 \
    X(cuptiGetVersion)                   \
    X(cuptiSubscribe)                    \
    X(cuptiUnsubscribe)

struct cupti_functions {
#define X(name) __typeof__(name) *(name);
    CUPTI_FUNCTIONS(X)
#undef X
};

/* Valid once library_load has succeeded. */
extern struct cupti_functions cupti;

/* Where a CUPTI comes from when the process has none for a release of CUDA. It returns a descriptor
 * and gives the path that it is a copy of, or returns -1. */
void library_set_supplier(int (*supplier)(int major, char path[PATH_MAX]));

/* Says in the session's diagnostics which CUPTI it loaded, or why none. Call it under the
 * collector's lock, after CUDA has started. */
bool library_load(void);

uint32_t library_version(void);
#define FIRST_VERSION_OF_CUDA_13 130000
/* The library's handle, once those that its profiling needs are loaded too. */
void *library_for_profiling(void);

/* Returns whether `result` is a success, and otherwise records an error that names `call`. */
bool library_check(CUptiResult result, const char *call);
