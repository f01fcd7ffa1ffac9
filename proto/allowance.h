/* How much of the daemon's memory one user's clients may make it hold. Any thread may use it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

struct allowance {
    size_t limit_bytes;
    _Atomic size_t used_bytes; /* relaxed: a count, which guards no memory */
};

/* How many quarters of it a use may fill. What can be refused at least cost stops first, and so
 * leaves room for the rest. */
enum allowance_share {
    SHARE_FOR_BATCHES = 2,
    SHARE_FOR_FRAMES = 3, /* unfinished ones, in and out */
    SHARE_ALL = 4
};

static inline bool allowance_has_room(const struct allowance *allowance, enum allowance_share share,
                                      size_t bytes) {
    return atomic_load_explicit(&allowance->used_bytes, memory_order_relaxed) + bytes <=
           allowance->limit_bytes / SHARE_ALL * share;
}

static inline void allowance_give(struct allowance *allowance, size_t bytes) {
    atomic_fetch_sub_explicit(&allowance->used_bytes, bytes, memory_order_relaxed);
}

/* For memory that is held already. Returns whether it is within the limit. */
static inline bool allowance_charge(struct allowance *allowance, size_t bytes) {
    return atomic_fetch_add_explicit(&allowance->used_bytes, bytes, memory_order_relaxed) + bytes <=
           allowance->limit_bytes;
}

/* Returns NULL beyond the limit too. */
static inline void *allowance_calloc(struct allowance *allowance, size_t bytes) {
    void *memory = allowance_charge(allowance, bytes) ? calloc(1, bytes) : NULL;
    if (!memory)
        allowance_give(allowance, bytes);
    return memory;
}

static inline void allowance_free(struct allowance *allowance, void *memory, size_t bytes) {
    free(memory);
    allowance_give(allowance, bytes);
}
