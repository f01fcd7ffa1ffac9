#include "backpressure.h"

#include "client.h"

#define STALL_NS (5 * NS_PER_S)
#define NAP_NS (500 * NS_PER_US)
#define NOT_STALLED UINT64_MAX

static atomic_bool wanted;
static atomic_int waiting_threads;
static _Atomic uint64_t stalled_at; /* the pool's `recyclings` when we let go */

void backpressure_begin(bool wait_when_full) {
    stalled_at = NOT_STALLED;
    wanted = wait_when_full;
}

void backpressure_end(int64_t patience_ns) {
    int64_t deadline_ns = monotonic_ns() + patience_ns;
    while (waiting_threads > 0 && monotonic_ns() < deadline_ns)
        nap_ns(NAP_NS);
    wanted = false;
}

void backpressure_after_fork(void) {
    wanted = false;
    waiting_threads = 0;
}

static bool wait_for_chunk(struct pool_writer *writer, int64_t since_ns) {
    struct pool *pool = writer->pool;
    for (uint64_t seen = pool->recyclings; wanted && seen != stalled_at;) {
        nap_ns(NAP_NS);
        if (pool_writer_advance(writer))
            return true;
        if (pool->recyclings != seen) {
            seen = pool->recyclings;
            since_ns = monotonic_ns();
        } else if (monotonic_ns() - since_ns >= STALL_NS) {
            stalled_at = seen;
        }
    }
    return false;
}

bool backpressure_wait_for_room(struct pool_writer *writer) {
    if (!wanted || writer->pool->recyclings == stalled_at)
        return false;
    BORROW_THREAD();
    int64_t start_ns = monotonic_ns();
    waiting_threads++;
    bool advanced = wait_for_chunk(writer, start_ns);
    waiting_threads--;
    writer->pool->waited_ns += monotonic_ns() - start_ns;
    return advanced;
}

COLD static void wait_for_others(void) {
    BORROW_THREAD();
    int64_t deadline_ns = monotonic_ns() + STALL_NS;
    while (wanted && waiting_threads > 0 && monotonic_ns() < deadline_ns)
        nap_ns(NAP_NS);
}

void backpressure_hold_launcher(void) {
    /* Relaxed: a launch more or less does not matter. */
    if (atomic_load_explicit(&waiting_threads, memory_order_relaxed) > 0)
        wait_for_others();
}
