#include "lookups.h"

#include "live_query.h"
#include "log.h"
#include "session.h"

/* The pool has four threads. One user, however many requests they make, leaves others a share. */
#define MAX_RUNNING_PER_USER 2

struct lookup {
    STAILQ_ENTRY(lookup) link;
    struct account *account;
    uv_work_t work;
    const char *directory;
    uint64_t connection_id;
    enum lookup_kind kind;
    uid_t uid; /* whose sessions count */
    uint64_t session_id;

    int result;
    struct failure failure;
    Gpud__SessionList list;
    int store_fd;
};

static Gpud__SessionInfo *chosen(const struct lookup *lookup) {
    return lookup->list.sessions[lookup->list.n_sessions - 1];
}

static int look_up(struct lookup *lookup) {
    struct failure *failure = &lookup->failure;
    int r =
        catalogue_list(lookup->directory, lookup->uid, lookup->session_id, &lookup->list, failure);
    if (r < 0 || lookup->kind == LOOKUP_LIST || lookup->kind == LOOKUP_STATUS)
        return r;
    if (!lookup->list.n_sessions || (!lookup->session_id && lookup->kind != LOOKUP_OPEN))
        return catalogue_fail_missing(lookup->session_id, failure);
    if (lookup->kind == LOOKUP_REMOVE)
        return catalogue_remove_ended(lookup->directory, chosen(lookup), failure);
    if (lookup->kind == LOOKUP_INFO || session_info_is_recording(chosen(lookup)))
        return 0;

    char path[PATH_MAX];
    catalogue_store_path(lookup->directory, chosen(lookup)->id, "", path);
    lookup->store_fd = open(path, O_RDONLY | O_CLOEXEC);
    return lookup->store_fd < 0 ? fail(failure, negative_errno(), "cannot open %s: %m", path) : 0;
}

static void on_pool_thread(uv_work_t *work) {
    struct lookup *lookup = work->data;
    lookup->result = look_up(lookup);
}

static void answer_status(struct connection *connection, const struct lookup *lookup) {
    const struct config *config = &connection->daemon->config;
    Gpud__Status status = GPUD__STATUS__INIT;
    status.release = GPUD_RELEASE;
    status.pid = (uint32_t)getpid();
    status.uid = geteuid();
    status.uptime_ms = (uint64_t)((monotonic_ns() - connection->daemon->start_ns) / NS_PER_MS);
    status.state_dir = (char *)config->state_dir;
    status.size_limit_bytes =
        connection->peer.admin ? config->retention.total_bytes
                               : MIN(config->retention.user_bytes, config->retention.total_bytes);
    status.max_age_ms = config->retention.max_age_ms;
    for (size_t i = 0; i < lookup->list.n_sessions; i++) {
        status.stored_bytes += lookup->list.sessions[i]->bytes;
        status.recording_sessions += session_info_is_recording(lookup->list.sessions[i]);
    }
    const struct connection *other;
    LIST_FOREACH (other, &connections, link)
        status.processes += other->traceable && peer_may_touch(&connection->peer, other->peer.uid);
    connection_send(connection, MESSAGE(STATUS, status, &status), -1);
}

static struct session *find_opening(uid_t uid) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link)
        if (session->uid == uid && session->state == SESSION_OPENING)
            break;
    return session;
}

static void wait_for(struct connection *connection, struct session *session, uint64_t id) {
    connection->awaited = AWAIT_READABLE;
    connection->awaited_session = session;
    connection->awaited_id = id;
}

static void answer_open(struct connection *connection, struct lookup *lookup) {
    uint64_t id = chosen(lookup)->id;
    struct session *session = session_find(id);
    /* A session is listed a moment before it knows its id, so any that is opening may be it. */
    struct session *opening = session ? NULL : find_opening(chosen(lookup)->uid);
    if (lookup->store_fd >= 0) {
        Gpud__Opened opened = GPUD__OPENED__INIT;
        opened.session = id;
        connection_send(connection, MESSAGE(OPENED, opened, &opened), take_fd(&lookup->store_fd));
    } else if (session && session->state >= SESSION_DRAINING) {
        wait_for(connection, session, id);
    } else if (opening) {
        wait_for(connection, opening, id);
    } else {
        live_query_begin(connection, id);
    }
}

static void answer(struct connection *connection, struct lookup *lookup) {
    Gpud__Done done = GPUD__DONE__INIT;
    connection->awaited = AWAIT_NOTHING;
    if (lookup->result < 0)
        connection_send_error(connection, lookup->result, "%s", lookup->failure.text);
    else if (lookup->kind == LOOKUP_LIST)
        connection_send(connection, MESSAGE(SESSION_LIST, session_list, &lookup->list), -1);
    else if (lookup->kind == LOOKUP_STATUS)
        answer_status(connection, lookup);
    else if (lookup->kind == LOOKUP_INFO)
        connection_send(connection, MESSAGE(SESSION_INFO, session_info, chosen(lookup)), -1);
    else if (lookup->kind == LOOKUP_OPEN)
        answer_open(connection, lookup);
    else
        connection_send(connection, MESSAGE(DONE, done, &done), -1);
}

static void on_looked_up(uv_work_t *work, int status);

static void start_waiting_lookups(struct account *account) {
    while (account->running_lookups < MAX_RUNNING_PER_USER && !STAILQ_EMPTY(&account->lookups)) {
        struct lookup *lookup = STAILQ_FIRST(&account->lookups);
        STAILQ_REMOVE_HEAD(&account->lookups, link);
        struct connection *connection = connection_find(lookup->connection_id);
        if (connection) {
            account->running_lookups++;
            uv_queue_work(connection->daemon->loop, &lookup->work, on_pool_thread, on_looked_up);
        } else {
            free(lookup);
        }
    }
}

static void on_looked_up(uv_work_t *work, int status) {
    struct lookup *lookup = work->data;
    struct connection *connection = connection_find(lookup->connection_id);
    if (connection)
        answer(connection, lookup);
    close_fd(&lookup->store_fd);
    catalogue_list_free(&lookup->list);
    lookup->account->running_lookups--;
    start_waiting_lookups(lookup->account);
    free(lookup);
}

void lookups_begin(struct connection *connection, enum lookup_kind kind, uint64_t session_id) {
    /* An administrator's latest session is their own, like anyone's. */
    bool everyones = connection->peer.admin && (kind != LOOKUP_OPEN || session_id);
    struct lookup *lookup = must_allocate(sizeof(*lookup));
    *lookup = (struct lookup){.account = connection->account,
                              .work.data = lookup,
                              .directory = connection->daemon->config.state_dir,
                              .connection_id = connection->id,
                              .kind = kind,
                              .uid = everyones ? ANY_USER : connection->peer.uid,
                              .session_id = session_id,
                              .list = GPUD__SESSION_LIST__INIT,
                              .store_fd = -1};
    connection->awaited = AWAIT_LOOKUP;
    STAILQ_INSERT_TAIL(&connection->account->lookups, lookup, link);
    start_waiting_lookups(connection->account);
}

void lookups_retry(const struct session *session) {
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link) {
        if (connection->awaited_session == session && connection->awaited == AWAIT_READABLE) {
            connection->awaited_session = NULL;
            lookups_begin(connection, LOOKUP_OPEN, connection->awaited_id);
        }
    }
}
