#include "sampling.h"

#include "counters.h"
#include "log.h"
#include "members.h"
#include "monitor.h"

#include <string.h>

#define DRAIN_PATIENCE_NS (3 * NS_PER_S)
/* An Xid error can end a process before it is reported. */
#define XID_GRACE_NS (2 * NS_PER_S)
/* A process that is on a GPU for less may never be listed. */
#define LISTING_NS NS_PER_S
/* Readings that are further apart have a loss between them, and vouch for no counters there. */
#define GAP_NS (2 * NS_PER_S)

enum counting {
    COUNTING_OFF,
    COUNTING_STARTING,
    COUNTING_ON,
    COUNTING_CATCHING_UP, /* it has left, and others go on: it waits for the samples until then */
    COUNTING_RELEASING,   /* it was the last to leave, and waits for the child's end */
    COUNTING_FAILED
};

/* A session's dealings with one GPU. */
struct use {
    int64_t known_ns; /* since when it is known to have used it, or 0 */
    bool admitted;    /* it was entitled to samples at some time */
    int64_t seen_ns;  /* the last reading that said so */
    int64_t left_ns;  /* when that ended, or 0 */
    bool told_of_silence;
    enum counting counting;
    int64_t counted_ns; /* the end of its last sample of counters, or 0 */
};

struct sampling {
    struct session *session;
    bool begun;
    bool wants_counters;
    bool listed;    /* NVML has named one of its PIDs, so they are the driver's */
    uint64_t heard; /* a bit for each GPU of which a reading has come */
    int64_t cut_ns; /* 0 until it drains */
    bool done;
    int64_t dropped_since_ns;
    struct use uses[MAX_GPUS];
};

#define TELL(sampling, severity, ...) \
    ingest_diagnose((sampling)->session->ingest, NO_PROCESS, severity, __VA_ARGS__)

struct sampling *sampling_new(struct session *session) {
    struct sampling *sampling = must_allocate(sizeof(*sampling));
    sampling->session = session;
    return sampling;
}

static bool is_open(const struct sampling *sampling) {
    return sampling->begun && !sampling->done;
}

static bool holds_counters(const struct use *use) {
    return use->counting == COUNTING_STARTING || use->counting == COUNTING_ON;
}

static bool awaits_counters(const struct use *use) {
    return use->counting != COUNTING_OFF && use->counting != COUNTING_FAILED;
}

void sampling_free(struct sampling *sampling) {
    for (unsigned gpu = 0; gpu < MAX_GPUS; gpu++)
        if (holds_counters(&sampling->uses[gpu]))
            counters_leave(gpu);
    free(sampling);
}

static void report_dropped(struct sampling *sampling) {
    if (sampling->dropped_since_ns)
        ingest_lose_samples(sampling->session->ingest, REASON_DAEMON_BEHIND,
                            sampling->dropped_since_ns, monotonic_ns());
    sampling->dropped_since_ns = 0;
}

static void store(struct sampling *sampling, const struct packet *packet) {
    if (ingest_samples(sampling->session->ingest, packet))
        report_dropped(sampling);
    else if (!sampling->dropped_since_ns)
        sampling->dropped_since_ns = monotonic_ns() - MONITOR_PERIOD_NS;
}

static void fail_counters(struct sampling *sampling, unsigned gpu, const char *why) {
    struct use *use = &sampling->uses[gpu];
    TELL(sampling, SEVERITY_WARNING, "GPU %u's counters are not sampled%s: %.400s", gpu,
         use->counted_ns ? " to the end" : "", why);
    if (use->counted_ns)
        ingest_lose_samples(sampling->session->ingest, REASON_CUPTI_FAILED, use->counted_ns,
                            use->left_ns);
    use->counting = COUNTING_FAILED;
}

static void note_counters_running(struct sampling *sampling, unsigned gpu) {
    struct counters_facts facts;
    if (sampling->uses[gpu].counting != COUNTING_STARTING || !counters_describe(gpu, &facts))
        return;
    sampling->uses[gpu].counting = COUNTING_ON;
    bool shared = facts.hz != sampling->session->options.counters_hz;
    bool late = monotonic_ns() - sampling->uses[gpu].known_ns > MONITOR_SILENCE_NS;
    TELL(sampling, shared || late ? SEVERITY_WARNING : SEVERITY_INFO,
         "GPU %u's counters are sampled at %u Hz from here on%s%s%s", gpu, facts.hz,
         shared ? ", the rate of another session that has them too" : "",
         *facts.left_out ? "; it has none for " : "", facts.left_out);
    session_poke(sampling->session);
}

static void join_counters(struct sampling *sampling, unsigned gpu) {
    const struct session *session = sampling->session;
    bool as_user = geteuid() == 0 && !session->by_admin;
    struct counters_wish wish = {session->options.counters_hz, as_user ? session->uid : geteuid(),
                                 as_user ? session->gid : getegid()};
    struct failure failure;
    int r = counters_join(session->daemon, gpu, &wish, &failure);
    if (r == 0) {
        sampling->uses[gpu].counting = COUNTING_STARTING;
        note_counters_running(sampling, gpu);
    } else if (r != -EAGAIN) {
        fail_counters(sampling, gpu, failure.text);
    }
}

static bool is_there(const struct use *use) {
    return use->admitted && !use->left_ns;
}

static void note_gap(struct sampling *sampling, const struct use *use, int64_t time_ns) {
    if (is_there(use) && time_ns - use->seen_ns > GAP_NS)
        ingest_lose_samples(sampling->session->ingest, REASON_UNRESPONSIVE, use->seen_ns, time_ns);
}

static void leave(struct sampling *sampling, unsigned gpu, int64_t time_ns) {
    struct use *use = &sampling->uses[gpu];
    if (!is_there(use))
        return;
    note_gap(sampling, use, time_ns);
    use->left_ns = time_ns;
    if (holds_counters(use))
        use->counting = counters_leave(gpu) ? COUNTING_RELEASING : COUNTING_CATCHING_UP;
}

static bool is_trusted(const struct session *session) {
    return sees_all_gpus(session->uid, session->by_admin);
}

static bool has_trusted_claim(const struct session *session, unsigned gpu) {
    return is_trusted(session) && ingest_gpus(session->ingest) >> gpu & 1;
}

/* Makes a reading for this session: with its own processes alone, by their process_id. */
static void choose_users(const struct session *session, const struct packet *packet,
                         struct packet *own) {
    memcpy(own, packet, offsetof(struct packet, users));
    own->count = 0;
    for (size_t i = 0; i < packet->count; i++) {
        uint32_t process = members_number_of(session, packet->users[i].pid);
        if (process)
            own->users[own->count++] = (struct gpu_user){(pid_t)process, packet->users[i].bytes};
    }
}

static void take_reading(struct sampling *sampling, const struct packet *packet) {
    const struct session *session = sampling->session;
    struct use *use = &sampling->uses[packet->gpu];
    struct packet own;
    choose_users(session, packet, &own);
    sampling->listed |= own.count > 0;
    sampling->heard |= UINT64_C(1) << packet->gpu;
    bool was_there = is_there(use);
    bool claimed =
        (!sampling->listed || !packet->users_known) && has_trusted_claim(session, packet->gpu);
    if (!own.count && !claimed && !packet->users_known)
        return;
    use->told_of_silence = false;
    if ((own.count || claimed) && !sampling->cut_ns) {
        note_gap(sampling, use, packet->reading.time_ns);
        use->admitted = true;
        use->seen_ns = packet->reading.time_ns;
        use->left_ns = 0;
        use->known_ns = use->known_ns ? use->known_ns : monotonic_ns();
        if (sampling->wants_counters && use->counting == COUNTING_OFF)
            join_counters(sampling, packet->gpu);
    } else {
        leave(sampling, packet->gpu, packet->reading.time_ns);
    }
    /* The first reading without it has the last of its work. */
    if (was_there || is_there(use))
        store(sampling, &own);
}

void sampling_on_reading(const struct packet *packet) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link)
        if (is_open(session->sampling))
            take_reading(session->sampling, packet);
}

void sampling_on_xid(const struct packet *packet) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link) {
        struct sampling *sampling = session->sampling;
        const struct use *use = &sampling->uses[packet->gpu];
        bool there =
            use->admitted && (!use->left_ns || monotonic_ns() - use->left_ns < XID_GRACE_NS);
        if (!is_open(sampling) || (!there && !has_trusted_claim(session, packet->gpu)))
            continue;
        store(sampling, packet);
        if (session->patron && session->patron->saw_xid)
            session->patron->saw_xid(session, packet->gpu, packet->count);
    }
}

static void keep_before(struct packet *packet, int64_t time_ns) {
    while (packet->count && packet->samples[packet->count - 1].start_ns >= time_ns)
        packet->count--;
}

static void take_counts(struct sampling *sampling, unsigned gpu, const struct packet *packet) {
    struct use *use = &sampling->uses[gpu];
    struct packet own;
    memcpy(&own, packet, packet_bytes(packet));
    own.gpu = gpu;
    keep_before(&own, use->left_ns ? use->left_ns : INT64_MAX);
    uint32_t due = own.count;
    keep_before(&own, is_trusted(sampling->session) ? INT64_MAX : use->seen_ns + GAP_NS);
    if (own.count) {
        use->counted_ns = own.samples[own.count - 1].end_ns;
        store(sampling, &own);
    }
    if (own.count < due && !sampling->dropped_since_ns)
        sampling->dropped_since_ns = own.samples[own.count].start_ns;
    if (use->counting == COUNTING_CATCHING_UP && (due < packet->count || !use->left_ns)) {
        use->counting = COUNTING_OFF;
        session_poke(sampling->session);
    }
}

void sampling_on_counters(unsigned gpu, const struct packet *packet) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link) {
        struct sampling *sampling = session->sampling;
        const struct use *use = &sampling->uses[gpu];
        if (!awaits_counters(use))
            continue;
        if (packet->kind == PACKET_COUNTING)
            note_counters_running(sampling, gpu);
        else if (packet->kind == PACKET_SAMPLES)
            take_counts(sampling, gpu, packet);
        else if (packet->kind == PACKET_GAP &&
                 (!use->left_ns || packet->gap.start_ns < use->left_ns))
            ingest_lose_samples(session->ingest, REASON_CUPTI_DROPPED, packet->gap.start_ns,
                                packet->gap.end_ns);
    }
}

void sampling_on_counters_end(unsigned gpu, const char *why) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link) {
        struct sampling *sampling = session->sampling;
        struct use *use = &sampling->uses[gpu];
        if (!awaits_counters(use))
            continue;
        if (*why)
            fail_counters(sampling, gpu, why);
        else
            use->counting = COUNTING_OFF;
        session_poke(session);
    }
}

static void begin(struct sampling *sampling) {
    const struct session *session = sampling->session;
    enum policy policy = session->daemon->config.counters;
    bool allowed = policy == POLICY_ALL || (policy == POLICY_ROOT && session->by_admin);
    sampling->begun = true;
    sampling->wants_counters = session->options.counters_hz && allowed;
    if (session->options.counters_hz && !allowed)
        TELL(sampling, SEVERITY_WARNING, "counters are not sampled: %s in gpud.conf)",
             policy == POLICY_OFF ? "they are turned off (counters = off"
                                  : "they are for administrators (counters = root");
}

void sampling_advance(struct sampling *sampling) {
    if (!sampling->begun)
        begin(sampling);
    monitor_want();
    int64_t now_ns = monotonic_ns();
    uint64_t claimed = ingest_gpus(sampling->session->ingest);
    for (unsigned gpu = 0; gpu < MAX_GPUS; gpu++) {
        struct use *use = &sampling->uses[gpu];
        if (claimed >> gpu & 1 && !use->known_ns)
            use->known_ns = now_ns;
        bool overdue = *node_gpus.error || now_ns - use->known_ns > MONITOR_SILENCE_NS;
        if (!use->known_ns || use->left_ns || use->told_of_silence || !overdue ||
            monitor_is_current(&node_gpus.list[gpu]))
            continue;
        use->told_of_silence = true;
        TELL(sampling, SEVERITY_WARNING, "GPU %u is not being sampled: %s", gpu,
             monitor_explain_silence());
    }
}

bool sampling_is_starting(const struct sampling *sampling) {
    if (!sampling->wants_counters)
        return false;
    for (unsigned gpu = 0; gpu < node_gpus.count; gpu++) {
        const struct use *use = &sampling->uses[gpu];
        bool unread = !(sampling->heard >> gpu & 1) && monitor_is_current(&node_gpus.list[gpu]);
        bool waiting = is_there(use) && use->counting == COUNTING_OFF;
        if (unread || waiting || use->counting == COUNTING_STARTING)
            return true;
    }
    return monitor_is_starting();
}

static void give_up_on_counters(struct sampling *sampling, unsigned gpu) {
    counters_give_up(gpu);
    fail_counters(sampling, gpu, "their last samples did not come in time");
}

static void explain_unsampled(struct sampling *sampling, unsigned gpu) {
    bool heard = sampling->heard >> gpu & 1;
    if (sampling->cut_ns - sampling->uses[gpu].known_ns > (heard ? LISTING_NS : GAP_NS))
        TELL(sampling, SEVERITY_WARNING, "GPU %u was not sampled: %s", gpu,
             !heard             ? monitor_explain_silence()
             : sampling->listed ? "no process of the session was on it for long enough to be seen"
                                : "NVML lists none of the session's processes, as when the daemon "
                                  "is not in the host's PID namespace");
}

static void explain_gaps(struct sampling *sampling) {
    bool any = false;
    for (unsigned gpu = 0; gpu < MAX_GPUS; gpu++) {
        struct use *use = &sampling->uses[gpu];
        any |= use->admitted;
        if (awaits_counters(use))
            give_up_on_counters(sampling, gpu);
        else if (sampling->wants_counters && use->admitted && !use->counted_ns &&
                 use->counting != COUNTING_FAILED)
            fail_counters(sampling, gpu,
                          "the work ended before they had started, which takes about a second");
        else if (use->known_ns && !use->admitted && !use->told_of_silence)
            explain_unsampled(sampling, gpu);
    }
    if (sampling->wants_counters && !any)
        TELL(sampling, SEVERITY_WARNING, "counters were not sampled: %s",
             sampling->heard || monitor_is_starting()
                 ? "no process of the session was seen on a GPU, which takes up to 0.2 s"
                 : monitor_explain_silence());
}

bool sampling_drain(struct sampling *sampling) {
    if (sampling->done)
        return true;
    if (!sampling->cut_ns)
        sampling->cut_ns = monotonic_ns();
    bool waiting = false;
    for (unsigned gpu = 0; gpu < MAX_GPUS; gpu++) {
        leave(sampling, gpu, sampling->cut_ns);
        waiting |= awaits_counters(&sampling->uses[gpu]);
    }
    if (waiting && monotonic_ns() - sampling->cut_ns < DRAIN_PATIENCE_NS)
        return false;
    explain_gaps(sampling);
    report_dropped(sampling);
    sampling->done = true;
    return true;
}
