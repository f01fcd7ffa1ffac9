/* A stopped thread's call stack, by libunwind, from the unwind tables in the target's memory. */
#pragma once

#include "arch.h"
#include "target.h"

struct frame {
    uint64_t pc; /* but for the first frame, a return address */
    uint64_t sp;
    uint64_t function; /* where that starts */
};

/* Call this once, first. */
bool unwind_prepare(const struct target *target);
/* Fills `frames`, innermost first. Returns 0 unless tables led all the way to the outermost. */
size_t unwind_stack(const struct registers *registers, struct frame *frames, size_t most);
