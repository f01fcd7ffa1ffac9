#include "housekeeping.h"

#include "history.h"
#include "log.h"
#include "seal.h"
#include "session.h"

#define TICK_MS 1000
#define BUSY_PERIOD_NS (5 * NS_PER_S)
#define IDLE_PERIOD_NS (60 * NS_PER_S)

static struct daemon *owner;
static uv_timer_t timer;
static uv_work_t work;
static bool sweeping;
static bool wanted;
static int64_t swept_ns;
static int64_t history_due_ns;
static bool with_history; /* in the sweep that is running */

static void sweep(uv_work_t *request) {
    const struct config *config = request->data;
    struct failure failure;
    if (seal_abandoned(config->state_dir, &failure) < 0)
        log_error("%s", failure.text);
    int deleted =
        retention_apply(config->state_dir, &config->retention, clock_ns(CLOCK_REALTIME), &failure);
    if (deleted < 0)
        log_error("%s", failure.text);
    else if (deleted)
        log_info("deleted %d session%s to stay within the limits", deleted,
                 deleted == 1 ? "" : "s");
    if (with_history &&
        history_keep(config->state_dir, &config->history, clock_ns(CLOCK_REALTIME), &failure) < 0)
        log_error("%s", failure.text);
}

static void on_swept(uv_work_t *request, int status) {
    sweeping = false;
    if (wanted)
        housekeeping_soon();
}

void housekeeping_soon(void) {
    wanted = sweeping;
    if (sweeping || !owner)
        return;
    sweeping = true;
    swept_ns = monotonic_ns();
    with_history = !owner->is_private && swept_ns >= history_due_ns;
    if (with_history)
        history_due_ns = swept_ns + IDLE_PERIOD_NS;
    work.data = &owner->config;
    uv_queue_work(owner->loop, &work, sweep, on_swept);
}

void housekeeping_on_window(void) {
    history_due_ns = 0;
    housekeeping_soon();
}

static uint64_t live_bytes(uid_t uid) {
    uint64_t bytes = 0;
    const struct session *session;
    LIST_FOREACH (session, &sessions, link)
        if (session->state == SESSION_RECORDING && (uid == ANY_USER || session->uid == uid))
            bytes += ingest_bytes(session->ingest);
    return bytes;
}

/* The one to go is the largest of the user who has most. */
static void limit_live_sessions(uid_t uid, uint64_t limit_bytes) {
    if (live_bytes(uid) <= limit_bytes)
        return;
    uint64_t most_bytes = 0;
    struct session *chosen = NULL;
    struct session *session;
    LIST_FOREACH (session, &sessions, link) {
        if (session->state != SESSION_RECORDING || (uid != ANY_USER && session->uid != uid))
            continue;
        uint64_t bytes = live_bytes(session->uid);
        if (!chosen || (session->uid == chosen->uid
                            ? ingest_bytes(session->ingest) > ingest_bytes(chosen->ingest)
                            : bytes > most_bytes)) {
            chosen = session;
            most_bytes = bytes;
        }
    }
    if (chosen)
        ingest_refuse_more(chosen->ingest);
}

static void on_tick(uv_timer_t *unused) {
    const struct retention *limits = &owner->config.retention;
    const struct session *session;
    LIST_FOREACH (session, &sessions, link)
        limit_live_sessions(session->uid, limits->user_bytes);
    limit_live_sessions(ANY_USER, limits->total_bytes);

    int64_t period_ns = LIST_EMPTY(&sessions) ? IDLE_PERIOD_NS : BUSY_PERIOD_NS;
    if (monotonic_ns() - swept_ns >= MIN(period_ns, (int64_t)limits->max_age_ms * NS_PER_MS))
        housekeeping_soon();
}

void housekeeping_start(struct daemon *daemon) {
    owner = daemon;
    uv_timer_init(daemon->loop, &timer);
    uv_timer_start(&timer, on_tick, TICK_MS, TICK_MS);
    housekeeping_soon();
}

void housekeeping_stop(void) {
    uv_timer_stop(&timer);
    owner = NULL;
}
