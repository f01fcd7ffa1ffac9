/* Reads CPython's code objects. What is not `direct` is copied, and so may be at any address. */
#pragma once

#include "interpreter.h"
#include "python_frames.h"
#include "text.h"

/* Returns what tells it from other code, even from what later has its address; or 0 if it is not a
 * code object. */
uint64_t python_code_identify(const struct python_layout *layout, uintptr_t code, bool direct);

/* Large: not for a thread's stack. */
struct python_place {
    struct text function;
    struct text file;
    uint32_t line; /* 0 if the instruction has none */
    struct text_buffer function_bytes;
    struct text_buffer file_bytes;
};

/* Returns false for a frame that Python's own tracebacks would not show. What cannot be read is
 * left empty. */
bool python_code_describe(const struct python_layout *layout, const struct python_frame *frame,
                          struct python_place *place);
