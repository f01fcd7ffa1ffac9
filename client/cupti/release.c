#include "release.h"

#include "base.h"
#include "buffers.h"
#include "calls.h"
#include "gate.h"
#include "records.h"

#include <stdatomic.h>

/* Before an attempt, every driver call is watched for this long, to learn of threads that only
 * poll: NCCL's watchdog, for one, comes by every 100 ms. */
#define WATCH_NS (250 * NS_PER_MS)
/* After a synchronisation the GPU is most likely idle, so launches wait their turn. */
#define WATCH_FOR_SYNC_NS (750 * NS_PER_MS)
#define HOLD_NS (20 * NS_PER_MS)
#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define MAX_BACKOFF_NS (60 * NS_PER_S)

static _Atomic int64_t watching_since_ns; /* 0 unless an attempt may be made */
static bool watching_all_calls;
static int64_t next_watch_ns;
static int64_t backoff_ns;
static _Atomic(const char *) obstacle = "";

void release_request(void) {
    next_watch_ns = 0;
    backoff_ns = FIRST_BACKOFF_NS;
    watching_all_calls = true;
    obstacle = "waiting for the next launch or synchronisation";
    release_tick();
}

void release_cancel(void) {
    watching_since_ns = 0;
}

static void put_off(const char *why) {
    obstacle = why;
    watching_since_ns = 0;
    next_watch_ns = monotonic_ns() + backoff_ns;
    backoff_ns = MIN(2 * backoff_ns, MAX_BACKOFF_NS);
}

void release_tick(void) {
    if (watching_since_ns)
        return;
    if (monotonic_ns() < next_watch_ns) {
        /* Watching every call is too costly to leave on between attempts. */
        if (watching_all_calls)
            calls_select(CALLS_ESSENTIAL);
        watching_all_calls = false;
        return;
    }
    if (!records_all_enabled()) {
        put_off("CUPTI reports only some GPU work, so cannot show that none is running");
        return;
    }
    watching_all_calls = true;
    if (calls_select(CALLS_DRIVER))
        watching_since_ns = monotonic_ns();
    else
        put_off("CUPTI would not report the application's calls");
}

bool release_is_due(bool synchronised) {
    /* Relaxed: the attempt asks again under the lock. */
    int64_t since_ns = atomic_load_explicit(&watching_since_ns, memory_order_relaxed);
    return since_ns && !calls_any_capture() &&
           monotonic_ns() - since_ns >= (synchronised ? WATCH_NS : WATCH_FOR_SYNC_NS);
}

static const char *find_obstacle(void) {
    static const char threads[] = "another thread uses CUDA, and did not come to a stop";
    if (!gate_is_full())
        return threads;
    if (calls_any_capture())
        return "a stream capture is in progress";
    buffers_flush();
    if (buffers_held_since_ns() || records_any_presumed_running())
        return "GPU work is still running";
    /* A thread may have made its first call during the flush. */
    return gate_is_full() ? NULL : threads;
}

bool release_attempt(void) {
    int64_t deadline_ns = monotonic_ns() + HOLD_NS;
    gate_close();
    const char *why;
    while ((why = find_obstacle()) && monotonic_ns() < deadline_ns)
        nap_ns(100 * NS_PER_US);
    if (!why) {
        buffers_force();
        if (cupti.cuptiFinalize() != CUPTI_SUCCESS)
            why = "cuptiFinalize failed";
    }
    gate_open();

    watching_since_ns = 0;
    if (why)
        put_off(why);
    return !why;
}

const char *release_obstacle(void) {
    return obstacle;
}
