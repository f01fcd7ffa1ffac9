/* The library's life in a process: waking at the first call, fork, and the flag that every range
 * call tests. Nothing runs in a constructor but the registration of the fork handlers. */
#pragma once

#include "base.h"

#include <stdatomic.h>

enum client_mode {
    CLIENT_IDLE, /* zero, so that the idle path is a single test */
    CLIENT_RECORDING,
    CLIENT_ASLEEP,    /* not called yet in this process */
    CLIENT_FORWARDING /* another copy of the library owns the process: see copies.h */
};

extern _Atomic enum client_mode client_mode_now __attribute__((visibility("hidden")));

/* Joins the session in the environment, if any, and starts the library's thread. Keeps errno. */
enum client_mode client_wake(void);

static inline enum client_mode client_mode(void) {
    /* Relaxed: only a hint. recorder_enter decides whether there is a pool to write to. */
    enum client_mode mode = atomic_load_explicit(&client_mode_now, memory_order_relaxed);
    if (__builtin_expect(mode == CLIENT_IDLE, 1))
        return CLIENT_IDLE;
    return mode == CLIENT_ASLEEP ? client_wake() : mode;
}

/* One lock for the library's short, rare updates. fork() takes it too, so a child finds what it
 * guards whole. Never call CUDA, CUPTI or dlopen under it. */
void client_lock(void);
void client_unlock(void);
