/* Rows for what happened in CUDA: calls, devices, kernels, copies, memsets and allocations.
 *
 * Nothing is matched here. Device work stores its correlation id, which is its launch's rowid, so
 * the two may arrive in any order, or the launch never. `name` is the record's interned name. */
#pragma once

#include "trace.h"

/* Returns false for a record that makes no sense. */
bool work_store_call(struct trace *trace, uint32_t process, uint32_t tid,
                     const struct record_call *call, struct cell name);
void work_store_device(struct trace *trace, uint32_t process, const struct record_device *device,
                       struct cell name);
void work_store_kernel(struct trace *trace, uint32_t process, const struct record_kernel *kernel,
                       struct cell name);
void work_store_memory(struct trace *trace, uint32_t process, const struct record_memory *memory);
