/* Another profiler that holds CUPTI in this process. */
#pragma once

/* After CUPTI has refused our subscription: names it in the session's diagnostics, as well as the
 * libraries that are loaded allow. */
void rival_report(void);
