#include "retention.h"

#define GRACE_NS (60 * NS_PER_S)

struct usage {
    uid_t uid;
    uint64_t bytes;
    uint64_t latest_id;
};

struct ledger {
    size_t user_count;
    struct usage *users;
};

static struct usage *usage_of(struct ledger *ledger, uid_t uid) {
    for (size_t i = 0; i < ledger->user_count; i++)
        if (ledger->users[i].uid == uid)
            return &ledger->users[i];
    ledger->users[ledger->user_count].uid = uid;
    return &ledger->users[ledger->user_count++];
}

/* A user who is over their own limit pays first, before the total costs anyone else a session. */
enum pass {
    PASS_OWN_LIMITS,
    PASS_TOTAL,
    PASS_COUNT
};

/* What a user holds beyond their own limit, in live sessions, costs the others nothing. */
static uint64_t shared_bytes(const struct ledger *ledger, const struct retention *limits) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < ledger->user_count; i++)
        bytes += MIN(ledger->users[i].bytes, limits->user_bytes);
    return bytes;
}

static bool must_go(const Gpud__SessionInfo *session, enum pass pass, struct ledger *ledger,
                    const struct retention *limits, int64_t now_epoch_ns) {
    const struct usage *user = usage_of(ledger, session->uid);
    int64_t age_ns = now_epoch_ns - session->end_epoch_ns;
    if (!session->id || session_info_is_recording(session) ||
        (session->id == user->latest_id && age_ns < GRACE_NS))
        return false;
    if (pass == PASS_TOTAL)
        return shared_bytes(ledger, limits) > limits->total_bytes;
    return user->bytes > limits->user_bytes || age_ns / NS_PER_MS > (int64_t)limits->max_age_ms;
}

int retention_apply(const char *directory, const struct retention *limits, int64_t now_epoch_ns,
                    struct failure *failure) {
    AUTO_LIST Gpud__SessionList list = GPUD__SESSION_LIST__INIT;
    int r = catalogue_list(directory, ANY_USER, 0, &list, failure);
    if (r < 0)
        return r;
    AUTO_FREE struct usage *users = calloc(list.n_sessions + 1, sizeof(*users));
    if (!users)
        return fail(failure, -ENOMEM, "out of memory");

    struct ledger ledger = {.users = users};
    for (size_t i = 0; i < list.n_sessions; i++) {
        struct usage *user = usage_of(&ledger, list.sessions[i]->uid);
        user->bytes += list.sessions[i]->bytes;
        if (!session_info_is_recording(list.sessions[i]))
            user->latest_id = list.sessions[i]->id;
    }

    int deleted = 0;
    for (enum pass pass = 0; pass < PASS_COUNT; pass++) {
        for (size_t i = 0; i < list.n_sessions; i++) {
            Gpud__SessionInfo *session = list.sessions[i];
            if (!must_go(session, pass, &ledger, limits, now_epoch_ns))
                continue;
            r = catalogue_remove(directory, session->id, failure);
            if (r < 0)
                return r;
            usage_of(&ledger, session->uid)->bytes -= session->bytes;
            session->id = 0;
            deleted++;
        }
    }
    return deleted;
}
