/* Reads this process's memory where a wrong address must not be fatal. For any thread.
 *
 * It has the kernel copy, through /proc/self/mem. process_vm_readv would need no descriptor, but
 * some seccomp filters kill for it. */
#pragma once

#include "base.h"

#include <string.h>

#define PEEK_PAGE_BYTES 4096

/* For the thread that runs sessions. Closing again does nothing. */
void peek_open(void);
void peek_close(void);
/* Returns whether the application had closed the descriptor, so that copies have been failing. */
bool peek_reopen_if_lost(void);
extern _Atomic uint32_t peek_reopenings HIDDEN;

/* Whether `peek` is safe even from a thread that unmaps the memory just then. It is not in a
 * process that may not read its own /proc, as after a change of user. */
bool peek_is_atomic(void);
bool peek(uintptr_t address, void *out, size_t bytes);
/* Whether the word there can be read now. */
bool peek_can_read(uintptr_t address);

/* For memory that is known to be there. It may be another function's frame, or be changing. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
peek_word(uintptr_t address) {
    typedef uintptr_t __attribute__((may_alias, aligned(1))) any_word;
    return *(const any_word *)address; // NOLINT(performance-no-int-to-ptr)
}

/* A field of a copy. */
INLINE uintptr_t word_at(const uint8_t *copy, size_t offset) {
    uintptr_t word;
    memcpy(&word, copy + offset, sizeof(word));
    return word;
}

INLINE int32_t int_at(const uint8_t *copy, size_t offset) {
    int32_t number;
    memcpy(&number, copy + offset, sizeof(number));
    return number;
}
