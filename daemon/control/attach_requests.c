#include "attach_requests.h"

#include "access.h"
#include "attacher.h"
#include "log.h"

#include <string.h>

/* So that a process that keeps closing the socket is not attached to for ever. */
#define MAX_REPEATS 64

struct request {
    uint64_t connection_id;
    size_t unfinished;
    size_t count;
    struct entry {
        struct request *request;
        Gpud__Outcome outcome;
        char text[512];
    } entries[];
};

static void answer(struct request *request) {
    struct connection *connection = connection_find(request->connection_id);
    Gpud__Outcome *outcomes[MAX_PIDS];
    Gpud__Attached attached = GPUD__ATTACHED__INIT;
    attached.outcomes = outcomes;
    for (; attached.n_outcomes < request->count; attached.n_outcomes++)
        outcomes[attached.n_outcomes] = &request->entries[attached.n_outcomes].outcome;
    if (connection) {
        connection->awaited = AWAIT_NOTHING;
        connection_send(connection, MESSAGE(ATTACHED, attached, &attached), -1);
    }
    free(request);
}

static void settle(struct entry *entry, int code, const char *text) {
    entry->outcome.code = code;
    snprintf(entry->text, sizeof(entry->text), "%.511s", code ? text : "");
}

static void on_attached(void *context, const Gpud__AttachResult *result) {
    struct entry *entry = context;
    settle(entry, result->code, result->text);
    entry->outcome.attached = result->tid != 0 && !result->code;
    if (--entry->request->unfinished == 0)
        answer(entry->request);
}

static void begin_entry(struct connection *connection, struct entry *entry) {
    struct failure failure;
    struct attach_order order = {connection->peer, {0, -1}, .done = on_attached, .context = entry};
    int r = access_hold(&connection->peer, entry->outcome.pid, &order.process, &failure);
    if (r == -EPERM)
        log_audit("did not attach to process %u for user %u: it %s", entry->outcome.pid,
                  connection->peer.uid, failure.text);
    if (r == 0)
        r = access_check_free(&connection->peer, order.process.pid, &failure);
    if (r == 0 && order.process.pid == getpid())
        r = fail(&failure, -EINVAL, "is the daemon itself");
    if (r < 0) {
        settle(entry, -r, failure.text);
        procfs_let_go(&order.process);
        return;
    }
    entry->request->unfinished++;
    attach_begin(connection->daemon, &order);
}

void attach_requests_begin(struct connection *connection, const Gpud__AttachRequest *message) {
    if (!access_takes_pids(connection, message->n_pids))
        return;
    struct request *request =
        must_allocate(sizeof(*request) + message->n_pids * sizeof(struct entry));
    request->connection_id = connection->id;
    request->count = message->n_pids;
    connection->awaited = AWAIT_LOOKUP;
    for (size_t i = 0; i < request->count; i++) {
        struct entry *entry = &request->entries[i];
        *entry = (struct entry){request, GPUD__OUTCOME__INIT};
        entry->outcome.pid = message->pids[i];
        entry->outcome.text = entry->text;
        begin_entry(connection, entry);
    }
    if (!request->unfinished)
        answer(request);
}

struct repeat {
    uint64_t session_id;
    uint32_t number;
};

static void note_failure(struct session *session, uint32_t number, const char *why) {
    ingest_lose_from(session->ingest, monotonic_ns(), REASON_REFUSED);
    ingest_diagnose(session->ingest, number, SEVERITY_ERROR,
                    "the process called exec or closed gpud's socket, and is not traced from there "
                    "on: it %.300s",
                    why);
}

static void on_repeated(void *context, const Gpud__AttachResult *result) {
    AUTO_FREE struct repeat *repeat = context;
    struct session *session = session_find(repeat->session_id);
    if (!session || session->state == SESSION_SEALING || result->code == ESRCH)
        return;
    if (result->code)
        note_failure(session, repeat->number, result->text);
    else if (result->tid)
        ingest_diagnose(session->ingest, repeat->number, SEVERITY_WARNING,
                        "the process called exec or closed gpud's socket, and was attached to "
                        "again: what it did in between is missing");
}

void attach_requests_repeat(struct session *session, const struct process_ref *process,
                            uint32_t number) {
    if (session->repeated_attaches++ >= MAX_REPEATS) {
        note_failure(session, number, "has done so too often");
        return;
    }
    struct repeat *repeat = must_allocate(sizeof(*repeat));
    *repeat = (struct repeat){session->id, number};
    struct peer caller = {{0, -1}, session->uid, session->gid, session->by_admin};
    attach_begin(session->daemon, &(struct attach_order){caller, procfs_hold_again(process),
                                                         .done = on_repeated, .context = repeat});
}
