/* How to get from a function's frame to its caller's, from the tables that C++ exceptions use
 * (.eh_frame), which compilers emit with or without frame pointers.
 *
 * No library does this here: libgcc's unwinder interprets the tables anew for each frame and aborts
 * on what it does not know, and libunwind would be a dependency of every traced process. A rule is
 * small enough to be remembered, and has only what x86-64's compilers need at a call. */
#pragma once

#include <link.h>
#include <stdint.h>

/* The frame ends at an address from which the return address is the word before. */
enum frame_base {
    BASE_UNKNOWN,   /* there is no table for it, or one that a rule cannot express */
    BASE_OUTERMOST, /* it has no caller */
    BASE_RSP,       /* it ends at rsp + offset */
    BASE_RBP,       /* at rbp + offset */
    BASE_REALIGNED  /* at the address stored at rbp + offset; the caller's rbp is at rbp */
};

struct frame_rule {
    int32_t offset;
    int16_t saved_rbp; /* where the caller's is, from the frame's end; 0 if it is unchanged */
    uint8_t base;
};

/* `address` is within a call instruction of that object, which must stay loaded. */
struct frame_rule frame_rule_find(const struct dl_phdr_info *object, uintptr_t address);
