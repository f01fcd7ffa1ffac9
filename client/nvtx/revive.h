/* NVTX that was not told about us at its first call. Each library has its own copy, which by then
 * has settled on doing nothing, or will. This finds the copies without symbols, and fills their
 * function tables. Those that another tool has filled are left alone.
 *
 * For the library's thread. */
#pragma once

void revive_read_environment(void);
/* In a session. It looks only for a while after libraries have been loaded. */
void revive_tick(void);
/* So that the next tick looks, and reports to the new session. */
void revive_reset(void);
