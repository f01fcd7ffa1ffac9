#include "session.h"

#include "fleet/pusher.h"
#include "housekeeping.h"
#include "listener.h"
#include "live_query.h"
#include "log.h"
#include "lookups.h"
#include "members.h"
#include "monitor.h"
#include "requests.h"
#include "sampling.h"

#include <inttypes.h>
#include <sys/random.h>

#define TICK_MS 50
/* A process that has the library connects within a second of the daemon's start. */
#define CONNECT_PATIENCE_NS (1500 * NS_PER_MS)
/* Starting CUPTI waits for kernels that are running. */
#define READY_PATIENCE_NS (5 * NS_PER_S)
/* One slow process must not stretch a window, and so its cost, for the others. */
#define STRAGGLER_PATIENCE_NS (250 * NS_PER_MS)
#define STOP_PATIENCE_NS ((DRAIN_MS + 2000) * NS_PER_MS)

struct session_list sessions;
static void (*when_none_left)(void);

static void enter(struct session *session, enum session_state state) {
    session->state = state;
    session->state_since_ns = monotonic_ns();
}

static void on_handle_closed(uv_handle_t *handle) {
    struct session *session = handle->data;
    if (--session->open_handles == 0)
        free(session);
}

static void close_handles(struct session *session) {
    session->open_handles = 2;
    uv_close((uv_handle_t *)&session->timer, on_handle_closed);
    uv_close((uv_handle_t *)&session->poked, on_handle_closed);
}

static void finish(struct session *session) {
    const Gpud__SessionInfo *outcome = ingest_outcome(session->ingest);
    if (*outcome->note)
        log_error("session %" PRIu64 ": %s", outcome->id, outcome->note);
    else if (session->origin != GPUD__ORIGIN__ORIGIN_WINDOW)
        log_info("session %" PRIu64 " is %s", outcome->id, outcome->state);

    LIST_REMOVE(session, link);
    members_free(session);
    sampling_free(session->sampling);
    lookups_retry(session);
    requests_on_finished(session, outcome);
    if (session->patron)
        session->patron->finished(session);
    ingest_free(session->ingest);
    housekeeping_soon();
    pusher_poke();
    close_handles(session);
    if (when_none_left && LIST_EMPTY(&sessions))
        when_none_left();
}

static void announce_when_ready(struct session *session, bool stopping) {
    int64_t waited_ns = monotonic_ns() - session->state_since_ns;
    struct member_census census = members_census(session);
    bool starting = census.starting || sampling_is_starting(session->sampling);
    if (session->patron && census.first_ready_ns)
        starting &= monotonic_ns() - census.first_ready_ns < STRAGGLER_PATIENCE_NS;
    if (session->announced || (!stopping && !session->launched_pid &&
                               ((starting && waited_ns < READY_PATIENCE_NS) ||
                                (census.expected && waited_ns < CONNECT_PATIENCE_NS))))
        return;
    session->announced = true;
    if (session->duration_ms)
        session->stop_at_ns =
            (session->scheduled ? ingest_start_ns(session->ingest) : monotonic_ns()) +
            (int64_t)session->duration_ms * NS_PER_MS;
    if (!session->patron)
        requests_on_started(session);
}

static bool should_stop(struct session *session) {
    bool more_may_come = session->origin == GPUD__ORIGIN__ORIGIN_RECORDER ||
                         (session->launcher_id && connection_find(session->launcher_id));
    return session->stop_wanted || ingest_phase(session->ingest) == INGEST_REFUSING ||
           (session->stop_at_ns && monotonic_ns() >= session->stop_at_ns) ||
           (LIST_EMPTY(&session->members) && !more_may_come);
}

static void on_tick(uv_timer_t *timer);

static bool is_due(struct session *session) {
    int64_t left_ns = ingest_start_ns(session->ingest) - monotonic_ns();
    if (left_ns <= 0 || session->stop_wanted)
        return true;
    /* Now, so that its child does not start at the moment that matters. */
    monitor_want();
    uv_update_time(session->daemon->loop);
    uv_timer_start(&session->timer, on_tick, (uint64_t)MIN(left_ns / NS_PER_MS + 1, TICK_MS),
                   TICK_MS);
    return false;
}

/* The one transition function. It runs only from the loop's own callbacks, never under a handler.
 */
static void advance(struct session *session) {
    enum ingest_phase phase = ingest_phase(session->ingest);
    if (phase == INGEST_DONE) {
        finish(session);
        return;
    }
    if (session->state == SESSION_OPENING && phase != INGEST_OPENING) {
        session->id = ingest_session_id(session->ingest);
        enter(session, SESSION_WAITING);
        if (session->unattended)
            requests_on_started(session);
        lookups_retry(session);
    }
    if (session->state == SESSION_WAITING && is_due(session)) {
        enter(session, SESSION_RECORDING);
        if (session->patron) {
            session->patron->opened(session);
        } else if (ingest_start_ns(session->ingest) > monotonic_ns()) {
            session->cancelled = true;
            ingest_diagnose(session->ingest, NO_PROCESS, SEVERITY_WARNING,
                            "the session was stopped before it was to begin");
        } else {
            log_info("session %" PRIu64 " started for user %u", session->id, session->uid);
            members_start(session);
        }
    }
    if (session->state == SESSION_RECORDING || session->state == SESSION_DRAINING)
        sampling_advance(session->sampling);
    if (session->state == SESSION_RECORDING) {
        members_reap(session);
        if (!session->cancelled)
            members_attach_again(session);
        if (ingest_log_is_too_long(session->ingest))
            live_queries_end(session->id);
        if (should_stop(session))
            listener_catch_up();
        bool stopping = should_stop(session);
        announce_when_ready(session, stopping);
        if (stopping) {
            enter(session, SESSION_DRAINING);
            if (!session->cancelled)
                members_stop(session);
        }
    }
    if (session->state == SESSION_DRAINING &&
        (!members_census(session).stopping ||
         monotonic_ns() - session->state_since_ns > STOP_PATIENCE_NS) &&
        sampling_drain(session->sampling)) {
        members_give_up(session);
        live_queries_end(session->id);
        ingest_seal(session->ingest);
        enter(session, SESSION_SEALING);
    }
}

static void on_tick(uv_timer_t *timer) {
    advance(timer->data);
}

static void on_poked(uv_async_t *async) {
    advance(async->data);
}

static void wake_loop(void *context) {
    session_poke(context);
}

void session_poke(struct session *session) {
    uv_async_send(&session->poked);
}

int session_new(struct daemon *daemon, const struct session_wish *wish, struct session **session) {
    uint64_t token;
    if (getrandom(&token, sizeof(token), 0) != (ssize_t)sizeof(token))
        return negative_errno();

    struct session *made = must_allocate(sizeof(*made));
    made->daemon = daemon;
    made->token = token | 1;
    made->uid = wish->owner.uid;
    made->gid = wish->owner.gid;
    made->by_admin = wish->owner.admin;
    made->duration_ms = MIN(wish->duration_ms, UINT32_MAX * UINT64_C(1000));
    made->options = wish->options;
    /* Fields that we do not know belong to the request, which is about to be freed. */
    made->options.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&gpud__options__descriptor);
    made->scheduled = wish->start_at_ns > monotonic_ns();
    made->unattended = wish->unattended;
    made->origin = wish->listing.origin;
    made->patron = wish->patron;
    made->patron_context = wish->patron_context;
    made->timer.data = made;
    uv_timer_init(daemon->loop, &made->timer);
    made->poked.data = made;
    uv_async_init(daemon->loop, &made->poked, on_poked);

    const struct config *config = &daemon->config;
    uint64_t shared_bytes = MIN(config->retention.user_bytes, config->retention.total_bytes);
    uint64_t own_bytes =
        MIN(config->session_bytes, wish->limit_bytes ? wish->limit_bytes : UINT64_MAX);
    Gpud__SessionInfo listing = wish->listing;
    listing.uid = made->uid;
    struct ingest_settings settings = {config->state_dir,
                                       &listing,
                                       &accounts_find(daemon, made->uid)->memory,
                                       wish->ring,
                                       MIN(own_bytes, shared_bytes),
                                       made->options.profiler_range,
                                       wake_loop,
                                       made,
                                       wish->start_at_ns,
                                       made->options.inspection != 0,
                                       made->options.stack_interval != 0};
    int r = ingest_start(&settings, &made->ingest);
    if (r < 0) {
        close_handles(made);
        return r;
    }
    made->sampling = sampling_new(made);
    uv_timer_start(&made->timer, on_tick, TICK_MS, TICK_MS);
    LIST_INSERT_HEAD(&sessions, made, link);
    *session = made;
    return 0;
}

uint64_t sessions_count(uid_t uid, bool of_watch) {
    uint64_t count = 0;
    const struct session *session;
    LIST_FOREACH (session, &sessions, link)
        count += session->uid == uid && (session->patron != NULL) == of_watch;
    return count;
}

struct session *session_find(uint64_t id) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link)
        if (id && session->id == id)
            break;
    return session;
}

void session_stop(struct session *session) {
    session->stop_wanted = true;
    session_poke(session);
}

void sessions_on_refused_peer(uid_t uid, int64_t since_ns, const char *why) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link) {
        if ((uid != ANY_USER && session->uid != uid) || !session->launched_pid ||
            session->state == SESSION_SEALING || session->told_of_refusal)
            continue;
        session->told_of_refusal = true;
        ingest_lose_from(session->ingest, since_ns, REASON_REFUSED);
        ingest_diagnose(session->ingest, NO_PROCESS, SEVERITY_ERROR, "processes may be missing: %s",
                        why);
    }
}

void sessions_stop_all(void (*done)(void)) {
    if (LIST_EMPTY(&sessions)) {
        done();
        return;
    }
    when_none_left = done;
    struct session *session;
    LIST_FOREACH (session, &sessions, link) {
        if (session->state <= SESSION_RECORDING && !session->stop_wanted) {
            ingest_lose_from(session->ingest, monotonic_ns(), REASON_DAEMON_ENDED);
            ingest_diagnose(session->ingest, NO_PROCESS, SEVERITY_WARNING,
                            "the session was stopped early, because the daemon was");
        }
        session_stop(session);
    }
}
