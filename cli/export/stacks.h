/* GPU time by what launched it: the ranges from the outermost, then the call stack from the
 * outermost if there is one, and last the work's name. */
#pragma once

#include "export.h"

#define MAX_RANGE_FRAMES 1025
#define MAX_CALL_FRAMES 2048
#define MAX_STACK_DEPTH (MAX_RANGE_FRAMES + MAX_CALL_FRAMES + 1)

struct stack_frame {
    const char *label; /* all of the below in a few words */
    const char *name;
    const char *file; /* may be NULL */
    int64_t line;
};

struct stack {
    size_t depth;
    struct stack_frame frames[MAX_STACK_DEPTH];
    int64_t count;
    int64_t gpu_ns;
};

enum frame_choice {
    ALL_FRAMES,
    OWN_FRAMES /* leaves out those of frameworks and the system */
};

/* The largest first. Equal stacks may come more than once. */
int export_each_stack(const struct export *export, enum frame_choice choice,
                      void (*take)(void *context, const struct stack *stack), void *context);
