/* The daemon's log, on standard error, from any thread. Control characters in a message are
 * replaced, since some messages quote what a peer sent. */
#pragma once

#include "base.h"

/* Leaves out all but errors. */
void log_set_quiet(void);
void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* For what was done to someone's process. It is written even when the log is quiet. */
void log_audit(const char *format, ...) PRINTF_LIKE(1, 2);

/* Zeroed memory for the daemon's own small bookkeeping. Without it the daemon aborts, which loses
 * less than going on with a message or a process unaccounted for: its sessions then read as
 * interrupted. */
void *must_allocate(size_t size) __attribute__((malloc, returns_nonnull));
/* The same for realloc. */
void *must_resize(void *memory, size_t size) __attribute__((returns_nonnull));
