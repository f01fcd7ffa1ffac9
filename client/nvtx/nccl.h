/* NCCL's ranges in a process that was attached to. NCCL registers its names and the layouts of its
 * payloads once, so by then nobody has heard them. But its layouts have fixed ids, which say what
 * the operation is. */
#pragma once

#include "payload.h"

/* Sets what the event of a push from NCCL would have had. `payload` may be NULL, and one that is
 * not of a known operation and size is left out. */
void nccl_describe(const nvtxPayloadData_t *payload, struct payload_buffer *buffer,
                   struct event *event);
