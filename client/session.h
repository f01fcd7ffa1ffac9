/* This process's part in a session: its pool, its ranges and its device tracing. A process is in
 * one session at a time. Only the daemon link calls these, from one thread at a time. */
#pragma once

#include "frame.h"

/* Starts recording ranges at once, and device work at a later session_tick or at cuInit. Returns
 * the pool's descriptor for the caller to hand over and close, or a negative errno. */
int session_begin(uint64_t id, const Gpud__Options *options);
/* Sets the cut-off, waits up to `drain_ns` for device work launched before it, and lets go of the
 * pool. Does nothing outside a session. */
void session_end(int64_t drain_ns);
/* The current session, or 0. */
uint64_t session_id(void);

/* Periodic work, in and between sessions. Returns how long the next call may wait. */
int64_t session_tick(void);
void session_after_fork(void);
