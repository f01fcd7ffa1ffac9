/* The call stacks of launches and waits. A thread sends a stack, and each place in it, the first
 * time that it meets it, and from then on only its number.
 *
 * A stack is the thread's native frames as far as the interpreter's, and then its Python frames. A
 * thread that has none of those, such as PyTorch's for the backward pass, has the main thread's. */
#pragma once

#include "recorder.h"

/* For the thread that runs sessions. One call in `interval` gets a stack, or with 0 none. It begins
 * after recorder_open, and ends after recorder_close and in a forked child. */
void stacks_begin(uint32_t interval);
void stacks_tick(void);
void stacks_end(void);

extern _Atomic uint32_t stacks_interval HIDDEN;
uint32_t stacks_take_in_turn(struct recorder *recorder);

/* Returns the number of the calling thread's stack, or 0 if it is not to have one or that is lost.
 */
INLINE uint32_t stacks_take(struct recorder *recorder) {
    return atomic_load_explicit(&stacks_interval, memory_order_acquire)
               ? stacks_take_in_turn(recorder)
               : 0;
}
