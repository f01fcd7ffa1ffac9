/* A module of gpud's own among NVTX's, for bindings whose ranges are objects: the Rust crate. Such
 * a binding poses as a copy of NVTX, and so is connected in the same ways, an attach included.
 *
 * Names have a length, and no terminator. A range is closed by its token, on the thread that opened
 * it, so neither the order of closing nor a range from before the session can end another.
 *
 * The numbers and types are an ABI, which rust/src/hooks.rs has too. */
#pragma once

#include "client.h"
#include "ranges.h"

/* Far beyond NVTX's own. */
#define GUARDS_MODULE 31

/* They are filled from the last to the first. */
enum guards_slot {
    GUARDS_IS_RECORDING,
    GUARDS_OPEN,
    GUARDS_CLOSE,
    GUARDS_MARK,
    GUARDS_COUNTER
};

/* A binding asks this first, and only then makes a name for one of the others. */
static inline bool guards_is_recording(void) {
    return client_mode() == CLIENT_RECORDING && !ranges_are_paused();
}

/* Each range is a domain of its own. A token has its top bit set, which no address has. */
HOT static inline uintptr_t guards_open(const char *name, size_t length) {
    static __thread uintptr_t opened;
    uintptr_t token = opened++ | ~(UINTPTR_MAX >> 1);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared
    ranges_open_guard((const void *)token, &(struct event){.name = text_of_bytes(name, length)});
    return token;
}

static inline void guards_close(const void *token) {
    if (client_mode() == CLIENT_RECORDING)
        ranges_close_guard(token);
}

static inline void guards_mark(const char *name, size_t length) {
    ranges_instant(RECORD_MARK, &(struct event){.name = text_of_bytes(name, length)});
}

static inline void guards_counter(const char *name, size_t length, double value) {
    ranges_instant(RECORD_COUNTER, &(struct event){.name = text_of_bytes(name, length),
                                                   .payload = {VALUE_REAL, {.as_real = value}}});
}
