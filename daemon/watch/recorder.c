#include "recorder.h"

#include "control/errands.h"
#include "control/housekeeping.h"
#include "control/members.h"
#include "log.h"
#include "snapshot.h"
#include "units.h"
#include "watch.h"

#include <inttypes.h>
#include <string.h>

#define MAX_STALL_MS 5000
/* Beyond the stall, for a process that delivers nothing. */
#define PATIENCE_NS (1500 * NS_PER_MS)
/* Ranks that end together make one snapshot. */
#define CRASH_GATHERING_NS NS_PER_S
#define MAX_HOLD_NS (3600 * NS_PER_S)
#define MAX_REQUESTS_PER_USER 16
/* A save can take long, and libuv's pool has four threads. */
#define MAX_BUSY_RECORDERS 2
/* An Xid error may be reported after the end of the process that caused it. */
#define XID_DELAY_NS (2 * NS_PER_S)

struct save {
    struct errand errand;
    TAILQ_ENTRY(save) link;
    struct recorder *recorder;
    int64_t at_ns;
    struct snapshot_order order;
    Gpud__SessionList made;
};

/* Something that may go on happening is saved less and less often. */
struct trigger {
    int64_t held_until_ns;
    int64_t hold_ns;
    unsigned missed;
};

struct recorder {
    struct errand removal;
    LIST_ENTRY(recorder) link;
    struct daemon *daemon;
    struct recorder **holder; /* or NULL */
    struct session *session;  /* NULL once it has ended */
    uint64_t id;
    uid_t uid;
    struct ring ring;
    int64_t start_ns;
    int64_t delivered_ns;
    int64_t overran_ns;
    int64_t last_exit_ns;
    struct trigger overrun;
    struct trigger xid;
    TAILQ_HEAD(, save) saves; /* those that wait */
    bool busy;
};

static LIST_HEAD(, recorder) recorders;

static void carry_all_on(void);

static int take(struct errand *errand) {
    struct save *save = (struct save *)errand;
    return snapshot_take(errand->config->state_dir, &save->order, &save->made, &errand->failure);
}

static void on_taken(struct errand *errand, struct connection *asker) {
    AUTO_FREE struct save *save = (struct save *)errand;
    Gpud__SessionInfo *made = save->made.n_sessions ? save->made.sessions[0] : NULL;
    if (errand->result < 0) {
        watch_statistics.failed_saves++;
        log_error("session %" PRIu64 ": %s", save->order.recorder, errand->failure.text);
    } else if (made && made->origin == GPUD__ORIGIN__ORIGIN_WINDOW) {
        housekeeping_on_window();
    } else if (made) {
        watch_statistics.snapshots++;
        log_info("session %" PRIu64 " is a snapshot of job %s: %s", made->id, made->job,
                 made->reason);
        housekeeping_soon();
    }
    if (asker && made)
        connection_send(asker, MESSAGE(SESSION_INFO, session_info, made), -1);
    else if (asker)
        connection_send_error(asker, -ENOENT, "the snapshot was deleted as soon as it was made");
    catalogue_list_free(&save->made);
    save->recorder->busy = false;
    carry_all_on();
}

static int remove_store(struct errand *errand) {
    const struct recorder *recorder = (struct recorder *)errand;
    return recorder->id
               ? catalogue_remove(errand->config->state_dir, recorder->id, &errand->failure)
               : 0;
}

static void on_removed(struct errand *errand, struct connection *nobody) {
    AUTO_FREE struct recorder *recorder = (struct recorder *)errand;
    if (errand->result < 0)
        log_error("%s", errand->failure.text);
    LIST_REMOVE(recorder, link);
    carry_all_on();
}

static bool is_ready(const struct recorder *recorder, const struct save *save) {
    return !recorder->session || recorder->delivered_ns >= save->at_ns ||
           monotonic_ns() > save->at_ns + recorder->ring.stall_ns + PATIENCE_NS;
}

static bool is_its_turn(const struct recorder *recorder) {
    int busy = 0;
    const struct recorder *other;
    LIST_FOREACH (other, &recorders, link) {
        if (other->busy && other->uid == recorder->uid)
            return false;
        busy += other->busy;
    }
    return busy < MAX_BUSY_RECORDERS;
}

static void carry_on(struct recorder *recorder) {
    if (recorder->session)
        recorder->delivered_ns = ingest_stored_until_ns(recorder->session->ingest);
    if ((recorder->session && TAILQ_EMPTY(&recorder->saves)) || !is_its_turn(recorder))
        return;
    struct save *save;
    TAILQ_FOREACH (save, &recorder->saves, link)
        if (is_ready(recorder, save))
            break;
    if (save) {
        TAILQ_REMOVE(&recorder->saves, save, link);
        save->order.until = save->at_ns - recorder->start_ns;
        save->order.delivered =
            recorder->session ? recorder->delivered_ns - recorder->start_ns : INT64_MAX;
        recorder->busy = true;
        errand_begin(recorder->daemon, recorder->uid, &save->errand);
    } else if (!recorder->session) {
        recorder->busy = true;
        errand_begin(recorder->daemon, recorder->uid, &recorder->removal);
    }
}

static void carry_all_on(void) {
    struct recorder *recorder;
    LIST_FOREACH (recorder, &recorders, link)
        carry_on(recorder);
}

static struct save *plan_save(struct recorder *recorder, int64_t at_ns) {
    struct save *save = must_allocate(sizeof(*save));
    *save = (struct save){
        .errand = {take, on_taken},
        .recorder = recorder,
        .at_ns = at_ns,
        .order = {recorder->id, GPUD__ORIGIN__ORIGIN_SNAPSHOT, .length_ns = recorder->ring.keep_ns},
        .made = GPUD__SESSION_LIST__INIT};
    TAILQ_INSERT_TAIL(&recorder->saves, save, link);
    return save;
}

static void fire(struct recorder *recorder, struct trigger *trigger, const char *reason) {
    int64_t now_ns = monotonic_ns();
    if (now_ns < trigger->held_until_ns) {
        trigger->missed++;
        watch_statistics.held_triggers++;
        return;
    }
    char *text = plan_save(recorder, now_ns)->order.reason;
    if (trigger->missed)
        snprintf(text, SNAPSHOT_REASON_BYTES, "%.200s, after %u more that were not saved", reason,
                 trigger->missed);
    else
        snprintf(text, SNAPSHOT_REASON_BYTES, "%s", reason);
    bool was_calm = now_ns > trigger->held_until_ns + MAX_HOLD_NS || !trigger->hold_ns;
    int64_t hold_ns = was_calm ? recorder->ring.keep_ns : MIN(2 * trigger->hold_ns, MAX_HOLD_NS);
    *trigger = (struct trigger){now_ns + hold_ns, hold_ns};
}

static void look_for_overrun(struct recorder *recorder) {
    int64_t overran_ns = ingest_overran_ns(recorder->session->ingest);
    /* A hang that began during the pause makes no further overrun. */
    bool is_owed = recorder->overrun.missed && monotonic_ns() >= recorder->overrun.held_until_ns &&
                   ingest_is_overrunning(recorder->session->ingest);
    if (overran_ns <= recorder->overran_ns && !is_owed)
        return;
    recorder->overrun.missed -= overran_ns <= recorder->overran_ns;
    recorder->overran_ns = overran_ns;
    char limit[UNITS_TEXT_BYTES];
    char reason[SNAPSHOT_REASON_BYTES];
    snprintf(reason, sizeof(reason), "range %s ran for over %s", recorder->ring.overrun_range,
             units_format_duration(recorder->ring.overrun_ns, limit));
    fire(recorder, &recorder->overrun, reason);
}

static void on_xid(struct session *session, unsigned gpu, unsigned xid) {
    struct recorder *recorder = session->patron_context;
    if (!members_census(session).stopping && monotonic_ns() > recorder->last_exit_ns + XID_DELAY_NS)
        return;
    char reason[64];
    snprintf(reason, sizeof(reason), "GPU %u reported Xid error %u", gpu, xid);
    fire(recorder, &recorder->xid, reason);
}

/* Whether that was a crash is for the store to say. */
static void on_process_ended(struct session *session, uint32_t process) {
    struct recorder *recorder = session->patron_context;
    recorder->last_exit_ns = monotonic_ns();
    char entry[16];
    snprintf(entry, sizeof(entry), "%u,", process);
    struct save *save;
    TAILQ_FOREACH (save, &recorder->saves, link)
        if (*save->order.crashes && monotonic_ns() < save->at_ns &&
            strlen(save->order.crashes) + strlen(entry) < sizeof(save->order.crashes))
            break;
    if (!save) {
        save = plan_save(recorder, monotonic_ns() + CRASH_GATHERING_NS);
        save->order.crashes[0] = ',';
    }
    memcpy(strchr(save->order.crashes, '\0'), entry, strlen(entry) + 1);
}

static void on_opened(struct session *session) {
    struct recorder *recorder = session->patron_context;
    recorder->id = session->id;
    if (accounts_may_log(accounts_find(recorder->daemon, recorder->uid)))
        log_info("session %" PRIu64 " is a flight recorder for user %u", session->id, session->uid);
    watch_soon();
}

static void leave_holder(struct recorder *recorder) {
    if (recorder->holder)
        *recorder->holder = NULL;
    recorder->holder = NULL;
}

static void on_finished(struct session *session) {
    struct recorder *recorder = session->patron_context;
    if (recorder->holder && recorder->id && !session->stop_wanted)
        log_error("flight recorder %" PRIu64 " ended early, at a size limit or on a failed write",
                  recorder->id);
    if (recorder->id)
        plan_save(recorder, monotonic_ns())->order.stuck_for_ns = recorder->ring.stall_ns;
    recorder->session = NULL;
    leave_holder(recorder);
    carry_on(recorder);
}

int recorder_start(struct daemon *daemon, struct session_wish *wish, const struct rule *rule,
                   struct recorder **holder) {
    static const struct session_patron patron = {on_opened, on_finished, on_process_ended, on_xid};
    struct recorder *recorder = must_allocate(sizeof(*recorder));
    wish->listing.origin = GPUD__ORIGIN__ORIGIN_RECORDER;
    wish->options.stall_ms = (uint32_t)MIN(rule->record_ms / 2, MAX_STALL_MS);
    wish->ring = &recorder->ring;
    wish->patron = &patron;
    wish->patron_context = recorder;
    *recorder = (struct recorder){.removal = {remove_store, on_removed},
                                  .daemon = daemon,
                                  .holder = holder,
                                  .uid = wish->owner.uid,
                                  .ring = {(int64_t)rule->record_ms * NS_PER_MS,
                                           wish->options.stall_ms * NS_PER_MS,
                                           (int64_t)rule->overrun_ms * NS_PER_MS}};
    memcpy(recorder->ring.overrun_range, rule->overrun_range, sizeof(rule->overrun_range));
    int r = session_new(daemon, wish, &recorder->session);
    if (r < 0) {
        free(recorder);
        return r;
    }
    recorder->start_ns = ingest_start_ns(recorder->session->ingest);
    TAILQ_INIT(&recorder->saves);
    LIST_INSERT_HEAD(&recorders, recorder, link);
    *holder = recorder;
    return 0;
}

void recorder_stop(struct recorder *recorder) {
    leave_holder(recorder);
    session_stop(recorder->session);
}

struct session *recorder_session(const struct recorder *recorder) {
    struct session *session = recorder ? recorder->session : NULL;
    return session && session->state == SESSION_RECORDING && !session->stop_wanted ? session : NULL;
}

bool recorder_cut_window(struct recorder *recorder, int64_t length_ns,
                         int64_t watched_from_epoch_ns) {
    struct save *save;
    TAILQ_FOREACH (save, &recorder->saves, link)
        if (save->order.origin == GPUD__ORIGIN__ORIGIN_WINDOW)
            return false;
    save = plan_save(recorder, monotonic_ns() + length_ns);
    save->order.origin = GPUD__ORIGIN__ORIGIN_WINDOW;
    save->order.length_ns = length_ns;
    save->order.watched_from_epoch_ns = watched_from_epoch_ns;
    return true;
}

void recorder_on_request(struct connection *connection, uint64_t id) {
    struct recorder *named = NULL;
    struct recorder *recorder;
    LIST_FOREACH (recorder, &recorders, link)
        if (recorder->id == id && recorder_session(recorder) &&
            peer_may_touch(&connection->peer, recorder->uid))
            named = recorder;
    if (!named) {
        connection_send_error(connection, -ENOENT,
                              "you have no flight recorder %" PRIu64 "; see gpuctl watch", id);
        return;
    }
    int waiting = 0;
    struct save *save;
    LIST_FOREACH (recorder, &recorders, link)
        TAILQ_FOREACH (save, &recorder->saves, link)
            waiting += recorder->uid == named->uid && save->errand.asker_id;
    if (waiting >= MAX_REQUESTS_PER_USER) {
        connection_send_error(connection, -EDQUOT, "%d snapshots are waiting to be made; try again",
                              waiting);
        return;
    }
    save = plan_save(named, monotonic_ns());
    snprintf(save->order.reason, sizeof(save->order.reason), "asked for by user %u",
             connection->peer.uid);
    save->errand.asker_id = connection->id;
    connection->awaited = AWAIT_LOOKUP;
}

bool recorders_advance(void) {
    struct recorder *recorder;
    LIST_FOREACH (recorder, &recorders, link) {
        if (recorder_session(recorder))
            look_for_overrun(recorder);
        carry_on(recorder);
    }
    return !LIST_EMPTY(&recorders);
}

void recorders_salvage(const char *directory) {
    struct failure failure;
    AUTO_LIST Gpud__SessionList left = GPUD__SESSION_LIST__INIT;
    if (catalogue_list(directory, ANY_USER, 0, LIST_RECORDERS, &left, &failure) < 0)
        log_error("%s", failure.text);
    for (size_t i = 0; i < left.n_sessions; i++) {
        const Gpud__SessionInfo *old = left.sessions[i];
        if (!session_info_is_recording(old) &&
            catalogue_make_snapshot(directory, old->id, "the daemon or the node went down",
                                    &failure) < 0)
            log_error("%s", failure.text);
    }
}
