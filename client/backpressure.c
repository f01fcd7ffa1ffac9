#include "backpressure.h"

#include "client.h"
#include "daemon_link.h"

#define STALL_NS (5 * NS_PER_S)
#define NAP_NS (500 * NS_PER_US)
#define NOT_STALLED UINT64_MAX
/* For how long after a waiter's last nap launchers take it to be waiting still, and a stop does. */
#define LAUNCHERS_LINGER_NS (3 * NAP_NS)
#define STOP_LINGERS_NS (50 * NS_PER_MS)

static atomic_bool wanted;
static _Atomic uint64_t stalled_at; /* the pool's `recyclings` when we let go */
/* When a thread last began a nap, or 0. Not a count of waiters, since a signal handler may leave by
 * exit or longjmp, and never come back to lower it. */
static _Atomic int64_t napped_ns;
static _Atomic int64_t launchers_waited_ns; /* and not added to the pool's sum yet */

void backpressure_begin(bool wait_when_full) {
    stalled_at = NOT_STALLED;
    napped_ns = 0;
    launchers_waited_ns = 0;
    wanted = wait_when_full;
}

static void wait_for_waiters(int64_t linger_ns, int64_t patience_ns) {
    int64_t deadline_ns = monotonic_ns() + patience_ns;
    while (wanted && monotonic_ns() < MIN(napped_ns + linger_ns, deadline_ns))
        nap_ns(NAP_NS);
}

void backpressure_end(int64_t patience_ns) {
    wait_for_waiters(STOP_LINGERS_NS, patience_ns);
    wanted = false;
}

static bool should_wait(uint64_t recyclings) {
    return wanted && recyclings != stalled_at;
}

static bool wait_for_chunk(struct pool_writer *writer) {
    BORROW_THREAD();
    struct pool *pool = writer->pool;
    int64_t since_ns = monotonic_ns();
    for (uint64_t seen = pool->recyclings; should_wait(seen);) {
        int64_t before_ns = monotonic_ns();
        napped_ns = before_ns;
        nap_ns(NAP_NS);
        /* At each nap, since the process may end before this wait does. */
        pool->waited_ns += monotonic_ns() - before_ns + atomic_exchange(&launchers_waited_ns, 0);
        if (pool_writer_advance(writer))
            return true;
        if (pool->recyclings != seen) {
            seen = pool->recyclings;
            since_ns = monotonic_ns();
        } else if (monotonic_ns() - since_ns >= STALL_NS || daemon_link_finds_hang_up()) {
            stalled_at = seen;
        }
    }
    return false;
}

bool backpressure_wait_for_room(struct pool_writer *writer) {
    /* Borrowing the thread costs too much for each record that is dropped. */
    return should_wait(writer->pool->recyclings) && wait_for_chunk(writer);
}

COLD static void hold_launcher(int64_t seen_ns) {
    BORROW_THREAD();
    int64_t start_ns = monotonic_ns();
    wait_for_waiters(LAUNCHERS_LINGER_NS, STALL_NS);
    launchers_waited_ns += monotonic_ns() - start_ns;
    if (start_ns > seen_ns + STOP_LINGERS_NS)
        atomic_compare_exchange_strong(&napped_ns, &seen_ns, 0);
}

void backpressure_hold_launcher(void) {
    /* Relaxed: a launch more or less does not matter. */
    int64_t seen_ns = atomic_load_explicit(&napped_ns, memory_order_relaxed);
    if (seen_ns)
        hold_launcher(seen_ns);
}
