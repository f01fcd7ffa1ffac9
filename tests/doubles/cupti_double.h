/* Between the two halves of CUPTI's stand-in. See double.h. */
#pragma once

#include "double.h"

#define FAIL_IF_TOLD_TO()                              \
    do {                                               \
        const char *failing = double_knobs.failing;    \
        if (failing && strcmp(failing, __func__) == 0) \
            return CUPTI_ERROR_UNKNOWN;                \
    } while (0)

void activity_add(const struct double_work *work, uint32_t correlation_id);
/* Forgets all, without flushing. Returns whether doing so has killed the context. */
bool activity_finalize(void);
