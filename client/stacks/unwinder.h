/* Follows the calling thread's native stack. It reads nothing but that stack, and the modules
 * that are on it. Once a thread has met a return address, passing it again takes one
 * look-up and two loads. */
#pragma once

#include "frame_rule.h"

#include <stdbool.h>

#define MAX_NATIVE_FRAMES 256
#define UNWINDER_SLOTS 8192

struct native_frame {
    uintptr_t address; /* the one that it returns to */
    uint32_t module;   /* 0 for code that is in none */
};

struct known_return {
    uint64_t address : 48;
    uint64_t module : 12;
    uint64_t role : 4;
    struct frame_rule rule;
};

/* One thread's, for one session. It starts zeroed. */
struct unwinder {
    uintptr_t stack_start;
    uintptr_t stack_end;
    uint32_t epoch;          /* module_list's, for which `known` holds */
    uintptr_t readable_page; /* on a stack that is not the thread's own, in this walk */

    /* The walk so far. The frames of gpud, CUPTI and the driver are left out. */
    uintptr_t address, rsp, rbp;
    bool past_driver;
    size_t count;
    struct native_frame frames[MAX_NATIVE_FRAMES];

    struct known_return known[UNWINDER_SLOTS];
};

enum walk_end {
    WALK_WHOLE,
    WALK_CUT,
    WALK_AT_INTERPRETER /* the next frame is Python's own */
};

void unwinder_init(struct unwinder *unwinder);
/* Walks from the caller, which must not return before the walk is done with. */
enum walk_end unwinder_walk(struct unwinder *unwinder);
/* After WALK_AT_INTERPRETER, for the rest of the stack. */
enum walk_end unwinder_go_on(struct unwinder *unwinder);
