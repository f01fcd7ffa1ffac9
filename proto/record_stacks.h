/* The records of call stacks; see record.h. The 16-bit fields `function` and `file` are slots of
 * names.
 *
 * A place is one point in a program, and a stack is a list of places. Places, stacks and modules
 * are numbered from 1 within a process and a session. A thread defines each before it first uses
 * it, and may later define the same again under another number. */
#pragma once

#include <stdint.h>

#define MAX_STACK_MODULES 1023
#define FRAMES_PER_RECORD 13

/* The process takes the stack of one call in `interval`. */
struct record_stacking {
    uint8_t type;
    uint32_t interval;
};

enum place_kind {
    PLACE_NATIVE, /* `file` is its module's path, if it is in one */
    PLACE_PYTHON,
    PLACE_CUT, /* stands for the frames that could not be followed, or were too many */
    PLACE_KIND_COUNT
};

struct record_place {
    uint8_t type;
    uint8_t kind;
    uint16_t function;
    uint16_t file;
    uint32_t place;
    uint32_t line;
    uint32_t module;
    uint64_t address; /* within the call, as the module's file gives addresses */
};

/* Part of a stack, from its frame `depth` outwards. */
struct record_frames {
    uint8_t type;
    uint8_t count;
    uint16_t depth;
    uint16_t own_depth; /* the frames from here on are the main thread's */
    uint32_t stack;
    uint32_t places[FRAMES_PER_RECORD];
};
