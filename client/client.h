/* The library's life in a process: waking at the first call, fork, and the flag that every range
 * call tests. Its constructor only prepares for fork. */
#pragma once

#include "base.h"

#include <pthread.h>
#include <stdatomic.h>

enum client_mode {
    CLIENT_IDLE, /* zero, so that the idle path is a single test */
    CLIENT_RECORDING,
    CLIENT_ASLEEP,    /* not called yet in this process */
    CLIENT_FORWARDING /* another copy of the library owns the process: see copies.h */
};

/* A page that the kernel zeroes in a forked child. So from its first instruction, in the
 * application's own fork handlers too, a child is idle, has no pool, and finds no lock held. No
 * lock is taken around fork: that deadlocks with applications that do the same with theirs. */
struct client_state {
    _Alignas(4096) _Atomic enum client_mode mode;
    _Atomic(struct pool *) pool; /* recorder.c's */
    _Alignas(64) pthread_mutex_t short_lock;
    atomic_int forks, loader_visits; /* loaded.c's */
    pthread_mutex_t wake_lock;
};

extern struct client_state client HIDDEN;

/* Joins the session in the environment, if any, and starts the library's thread. */
enum client_mode client_wake(void);

/* For an attach, which has made the socket. The library takes it over. */
void client_attach(int socket_fd);
/* As client_mode, for a call that asks for gpud by name. It wakes the child of a process that has
 * the library only by an attach, which NVTX calls do not. */
enum client_mode client_rouse(void);

INLINE enum client_mode client_mode(void) {
    /* Relaxed: only a hint. recorder_enter decides whether there is a pool to write to. */
    enum client_mode mode = atomic_load_explicit(&client.mode, memory_order_relaxed);
    if (__builtin_expect(mode == CLIENT_IDLE, 1))
        return CLIENT_IDLE;
    return mode == CLIENT_ASLEEP ? client_wake() : mode;
}

/* One lock for the library's short, rare updates. Never call CUDA, CUPTI or the loader under it.
 * A fork can come in the middle of an update, so a child must forget what this guards, unless that
 * only ever grows by atomic stores. */
void client_lock(void);
void client_unlock(void);

struct borrowed_thread {
    int saved_errno;
    int cancel_state;
};

static inline struct borrowed_thread borrow_thread(void) {
    struct borrowed_thread thread = {errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread.cancel_state);
    return thread;
}

static inline void return_thread(struct borrowed_thread *thread) {
    pthread_setcancelstate(thread->cancel_state, NULL);
    errno = thread->saved_errno;
}

/* For a function that makes system calls on an application's thread: until it returns, the thread
 * cannot be cancelled with one of our locks held, and then it has its errno back. */
#define BORROW_THREAD()                                                               \
    __attribute__((cleanup(return_thread), unused)) struct borrowed_thread borrowed = \
        borrow_thread()
