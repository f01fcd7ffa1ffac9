/* The few questions that the library asks the CUDA driver. It never loads the driver or
 * initialises it: until the application has, the answers are "no". Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool driver_is_initialised(void);
/* 12 for CUDA 12.x, or 0. */
int driver_major_version(void);
/* Writes a record for each visible device. Returns false if the driver cannot tell yet. */
bool driver_record_devices(void);
bool driver_stream_is_capturing(void *stream);
/* A number that no other stream of this process has had. `stream` must be alive. */
bool driver_stream_id(void *stream, uint64_t *id);

/* Whether the driver call that this thread is in was made here, and not by the application. */
bool driver_call_is_ours(void);
