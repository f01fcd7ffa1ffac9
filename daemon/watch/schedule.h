/* When a job's windows are. One rank's pause stalls them all, so every node must come to the same
 * times without asking another: they follow from the rule, the job's label and the wall clock. */
#pragma once

#include "rule.h"

/* `releases` is how often one of the job's processes has released CUPTI. */
int64_t schedule_period_ns(const struct rule *rule, uint32_t releases);
/* The start of the first window after that time. Those of twice the period are among them. */
int64_t schedule_next_epoch_ns(const char *job, int64_t period_ns, int64_t after_epoch_ns);
