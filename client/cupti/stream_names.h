/* The names that an application gives its streams through NVTX.
 *
 * Only CUPTI knows the number that a stream has in its records (cuStreamGetId gives another), and
 * it may be asked only about a stream that is alive. So a name waits here, for the life of the
 * process, until a traced call uses its stream. Any thread may call these. */
#pragma once

#include "library.h"
#include "text.h"

void stream_names_set(void *stream, const struct text *name);
/* Before a session's first call. */
void stream_names_reset(void);
/* From the exit callback of a call that has just used `stream` with success. */
void stream_names_note_use(CUcontext context, CUstream stream);
