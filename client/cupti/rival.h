/* Other profilers in this process. CUPTI has one subscriber, and torch.profiler, refused once,
 * never records again. Both calls are made under the collector's lock, with CUPTI loaded. */
#pragma once

/* Says in the trace who holds CUPTI, and what to do about it. */
void rival_report(void);
/* Has a framework's profiler call collector_on_rival before it subscribes, through its library's
 * table of imports. The trace names a profiler for which that cannot be done. */
void rival_intercept(void);
