#include "retention.h"

#define GRACE_NS (60 * NS_PER_S)
/* So that a job that keeps crashing does not push out the sessions that its user made. */
#define SNAPSHOT_SHARE 4

struct usage {
    uid_t uid;
    uint64_t bytes;
    uint64_t snapshot_bytes;
    uint64_t latest_id;
};

struct ledger {
    size_t user_count;
    struct usage *users;
    int deleted;
};

static struct usage *usage_of(struct ledger *ledger, uid_t uid) {
    for (size_t i = 0; i < ledger->user_count; i++)
        if (ledger->users[i].uid == uid)
            return &ledger->users[i];
    ledger->users[ledger->user_count].uid = uid;
    return &ledger->users[ledger->user_count++];
}

/* What a user holds beyond their own limit, in live sessions, costs the others nothing. */
static uint64_t shared_bytes(const struct ledger *ledger, const struct retention *limits) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < ledger->user_count; i++)
        bytes += MIN(ledger->users[i].bytes, limits->user_bytes);
    return bytes;
}

static uint64_t snapshot_bytes(const Gpud__SessionInfo *session) {
    return session->origin == GPUD__ORIGIN__ORIGIN_SNAPSHOT ? session->bytes : 0;
}

static bool may_go(const Gpud__SessionInfo *session, const struct usage *user,
                   int64_t now_epoch_ns) {
    return session->id && !session_info_is_recording(session) &&
           session->origin != GPUD__ORIGIN__ORIGIN_RECORDER &&
           (session->id != user->latest_id || now_epoch_ns - session->end_epoch_ns >= GRACE_NS);
}

static bool is_over_own_limits(const Gpud__SessionInfo *session, const struct usage *user,
                               const struct retention *limits, int64_t now_epoch_ns) {
    return user->bytes > limits->user_bytes ||
           (now_epoch_ns - session->end_epoch_ns) / NS_PER_MS > (int64_t)limits->max_age_ms;
}

/* The total costs a user a session only if they hold more than an equal share of it, and then the
 * user who holds most pays first. Returns that one's oldest, or NULL. */
static Gpud__SessionInfo *next_for_the_total(const Gpud__SessionList *list, struct ledger *ledger,
                                             const struct retention *limits, int64_t now_epoch_ns) {
    Gpud__SessionInfo *chosen = NULL;
    if (shared_bytes(ledger, limits) <= limits->total_bytes)
        return NULL;
    size_t holders = 0;
    for (size_t i = 0; i < ledger->user_count; i++)
        holders += ledger->users[i].bytes > 0;
    uint64_t most_bytes = limits->total_bytes / MAX(holders, 1);
    for (size_t i = 0; i < list->n_sessions; i++) {
        const struct usage *user = usage_of(ledger, list->sessions[i]->uid);
        if (user->bytes > most_bytes && may_go(list->sessions[i], user, now_epoch_ns)) {
            chosen = list->sessions[i];
            most_bytes = user->bytes;
        }
    }
    return chosen;
}

static int delete_session(const char *directory, Gpud__SessionInfo *session, struct ledger *ledger,
                          struct failure *failure) {
    int r = catalogue_remove(directory, session->id, failure);
    usage_of(ledger, session->uid)->bytes -= session->bytes;
    usage_of(ledger, session->uid)->snapshot_bytes -= snapshot_bytes(session);
    session->id = 0;
    ledger->deleted++;
    return r;
}

int retention_apply_to(const char *directory, Gpud__SessionList *list,
                       const struct retention *limits, int64_t now_epoch_ns,
                       struct failure *failure) {
    AUTO_FREE struct usage *users = calloc(list->n_sessions + 1, sizeof(*users));
    if (!users)
        return fail(failure, -ENOMEM, "out of memory");

    struct ledger ledger = {.users = users};
    for (size_t i = 0; i < list->n_sessions; i++) {
        struct usage *user = usage_of(&ledger, list->sessions[i]->uid);
        user->bytes += list->sessions[i]->bytes;
        user->snapshot_bytes += snapshot_bytes(list->sessions[i]);
        if (!session_info_is_recording(list->sessions[i]))
            user->latest_id = list->sessions[i]->id;
    }

    int r = 0;
    for (size_t i = 0; i < list->n_sessions && r == 0; i++) {
        Gpud__SessionInfo *session = list->sessions[i];
        const struct usage *user = usage_of(&ledger, session->uid);
        if (snapshot_bytes(session) && may_go(session, user, now_epoch_ns) &&
            user->bytes > limits->user_bytes &&
            user->snapshot_bytes > limits->user_bytes / SNAPSHOT_SHARE)
            r = delete_session(directory, session, &ledger, failure);
    }
    for (size_t i = 0; i < list->n_sessions && r == 0; i++) {
        Gpud__SessionInfo *session = list->sessions[i];
        const struct usage *user = usage_of(&ledger, session->uid);
        if (may_go(session, user, now_epoch_ns) &&
            is_over_own_limits(session, user, limits, now_epoch_ns))
            r = delete_session(directory, session, &ledger, failure);
    }
    Gpud__SessionInfo *session;
    while (r == 0 && (session = next_for_the_total(list, &ledger, limits, now_epoch_ns)))
        r = delete_session(directory, session, &ledger, failure);
    return r < 0 ? r : ledger.deleted;
}

int retention_apply(const char *directory, const struct retention *limits, int64_t now_epoch_ns,
                    struct failure *failure) {
    AUTO_LIST Gpud__SessionList list = GPUD__SESSION_LIST__INIT;
    int r = catalogue_list(directory, ANY_USER, 0, LIST_KEPT | LIST_RECORDERS, &list, failure);
    return r < 0 ? r : retention_apply_to(directory, &list, limits, now_epoch_ns, failure);
}
