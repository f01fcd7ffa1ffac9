#include "session.h"

#include "backpressure.h"
#include "client.h"
#include "cupti/collector.h"
#include "labels.h"
#include "nvtx/revive.h"
#include "ranges.h"
#include "stacks/stacks.h"

/* 24 MiB, or 390,000 records. Pages are touched only when the daemon falls behind. */
#define POOL_CHUNKS 1536

static uint64_t current_id;

/* Only a parent can always learn an exit status, and the daemon is not this process's. */
static void note_exit_code(int code, void *unused) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (!recorder)
        return;
    recorder_tick();
    recorder_pool(recorder)->exit_code = code & 0xff;
    recorder_pool(recorder)->flags |= POOL_EXITED;
}

int session_begin(uint64_t id, const Gpud__Options *options) {
    static bool watching_exit;
    struct pool *pool;
    int fd = pool_create(POOL_CHUNKS, &pool);
    if (fd < 0)
        return fd;
    if (!watching_exit)
        watching_exit = on_exit(note_exit_code, NULL) == 0;

    current_id = id;
    quick_clock_reset();
    ranges_reset();
    ranges_set_paused(options->profiler_range);
    backpressure_begin(options->wait_when_full);
    recorder_open(pool);
    labels_replay();
    revive_reset();
    stacks_begin(options->stack_interval);
    collector_begin(options);
    client.mode = CLIENT_RECORDING;
    return fd;
}

void session_end(int64_t drain_ns) {
    if (!current_id)
        return;
    client.mode = CLIENT_IDLE;
    stacks_tick();
    /* With no time to drain, the daemon is gone or has given up on us. */
    if (!drain_ns)
        backpressure_end(0);
    collector_end(drain_ns);
    backpressure_end(drain_ns);
    recorder_close();
    stacks_end();
    current_id = 0;
}

uint64_t session_id(void) {
    return current_id;
}

int64_t session_tick(void) {
    recorder_tick();
    if (current_id) {
        quick_clock_calibrate();
        revive_tick();
        stacks_tick();
    }
    return collector_tick();
}

void session_after_fork(void) {
    current_id = 0;
    backpressure_end(0);
    recorder_after_fork();
    stacks_end();
    collector_after_fork();
}
