/* Holds the application's CUDA threads still, so that CUPTI can be finalized under them.
 *
 * Measured with CUPTI 13.0 on an H100, with four threads launching graphs: finalizing while the
 * others run kills the context, and finalizing while they wait in an *entry* callback corrupts the
 * heap. With all of them waiting in *exit* callbacks it is safe. A thread that is outside CUDA
 * cannot be held and might enter at any moment, so the gate counts as full only when every thread
 * that has lately used CUDA is waiting at it. */
#pragma once

#include <stdbool.h>

/* From every callback, on the application's thread. gate_pass waits while the gate is closed. */
void gate_note_thread(bool entering);
void gate_pass(void);

/* For one thread at a time, from an exit callback. */
void gate_close(void);
bool gate_is_full(void);
void gate_open(void);
