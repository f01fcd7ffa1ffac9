#include "requests.h"

#include "access.h"
#include "log.h"
#include "lookups.h"
#include "members.h"
#include "unclaimed.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#define MOST_LEAD_NS (600 * NS_PER_S)
#define MOST_OFFSET_NS (INT64_C(1) << 61)

static void note_unclaimed(const struct session *session) {
    uint32_t pids[MAX_PIDS];
    for (size_t i = members_list(session, false, pids, MAX_PIDS); i > 0; i--)
        unclaimed_add((struct unclaimed){pids[i - 1], session->uid, session->id});
    for (size_t i = 0; i < MAX_ROOTS && session->roots[i]; i++)
        unclaimed_add((struct unclaimed){session->roots[i], session->uid, session->id});
}

static void note_roots(const struct connection *connection, const Gpud__StartRequest *request,
                       struct session *session) {
    size_t count = 0;
    for (size_t i = 0; i < MIN(request->n_roots, MAX_ROOTS); i++) {
        uid_t owner;
        if (procfs_owner((pid_t)request->roots[i], &owner) == 0 &&
            peer_may_touch(&connection->peer, owner))
            session->roots[count++] = request->roots[i];
    }
}

/* The session that a stop is about, if it names one, or processes that are in no live one. */
static uint64_t session_named_by(const struct connection *connection,
                                 const Gpud__StopRequest *request) {
    uint32_t pid = request->n_pids ? request->pids[0] : (uint32_t)connection->peer.process.pid;
    const struct unclaimed *entry = unclaimed_find(pid);
    if (request->session || !entry)
        return request->session;
    for (size_t i = 0; i < MIN(request->n_pids, MAX_PIDS); i++)
        if (members_session_of((pid_t)request->pids[i]))
            return 0;
    return members_session_of((pid_t)pid) || !peer_may_touch(&connection->peer, entry->uid)
               ? 0
               : entry->session;
}

/* Returns `code`. */
PRINTF_LIKE(4, 5)
static int refuse_pid(struct connection *connection, int code, uint32_t pid, const char *format,
                      ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    connection_send_error(connection, code, "process %u %s", pid, text);
    return code;
}

static int check_startable(struct connection *connection, const Gpud__StartRequest *request,
                           const struct process_ref *process) {
    struct failure failure;
    int r = access_check_free(&connection->peer, process->pid, &failure);
    if (r == 0 && !request->wait && !request->launched && !connection_of(process))
        r = fail(&failure, -ENOTCONN, "is not connected to this daemon");
    return r < 0 ? refuse_pid(connection, r, (uint32_t)process->pid, "%s", failure.text) : 0;
}

static int check_options(struct connection *connection, const Gpud__StartRequest *request) {
    const Gpud__Options *options = request->options;
    unsigned most = request->launched ? GPUD__INSPECTION__INSPECT_INSTRUCTIONS
                                      : GPUD__INSPECTION__INSPECT_SAMPLES;
    if (options && (unsigned)options->inspection > most) {
        connection_send_error(
            connection, -EINVAL,
            "that inspection is unknown, or only for a command that the session launches");
        return -EINVAL;
    }
    if (options && options->stack_interval > MAX_STACK_INTERVAL) {
        connection_send_error(connection, -EINVAL, "stacks can be taken of one call in at most %d",
                              MAX_STACK_INTERVAL);
        return -EINVAL;
    }
    uint32_t hz = options ? options->counters_hz : 0;
    if (!hz || (hz >= MIN_COUNTERS_HZ && hz <= MAX_COUNTERS_HZ))
        return 0;
    connection_send_error(connection, -EINVAL, "counters can be sampled at %d to %d Hz",
                          MIN_COUNTERS_HZ, MAX_COUNTERS_HZ);
    return -EINVAL;
}

static int check_schedule(struct connection *connection, const Gpud__StartRequest *request) {
    const char *fault = NULL;
    if (request->start_at_ns > monotonic_ns() + (request->launched ? 0 : MOST_LEAD_NS))
        fault =
            "a session can begin at most ten minutes from now, and that of a launch only at once";
    else if (strlen(request->fleet) >= FLEET_TEXT_BYTES ||
             strlen(request->fleet_host) >= FLEET_TEXT_BYTES)
        fault = "the names of a fleet session and its host have at most 255 bytes";
    else if (request->clock_offset_ns > MOST_OFFSET_NS ||
             request->clock_offset_ns < -MOST_OFFSET_NS ||
             (uint64_t)request->clock_error_ns > MOST_OFFSET_NS)
        fault = "a clock cannot be off by that much";
    if (fault)
        connection_send_error(connection, -EINVAL, "%s", fault);
    return fault ? -EINVAL : 0;
}

static int check_room(struct connection *connection) {
    uint64_t count = sessions_count(connection->peer.uid, false);
    if (connection->daemon->stopping)
        connection_send_error(connection, -ESHUTDOWN, "the daemon is stopping");
    else if (count >= connection->daemon->config.sessions_per_user)
        connection_send_error(connection, -EDQUOT,
                              "you have %" PRIu64 " sessions recording, which is the limit "
                              "(sessions_per_user in gpud.conf); stop one first",
                              count);
    else
        return 0;
    return -EDQUOT;
}

struct targets {
    size_t count;
    struct process_ref list[MAX_PIDS];
};

static void let_targets_go(struct targets *targets) {
    for (size_t i = 0; i < targets->count; i++)
        procfs_let_go(&targets->list[i]);
}

/* No PIDs stands for the caller. Either all are held, or the request has been answered. */
static int hold_targets(struct connection *connection, const uint32_t *pids, size_t count,
                        struct targets *targets) {
    uint32_t own = (uint32_t)connection->peer.process.pid;
    if (!access_takes_pids(connection, count))
        return -EINVAL;
    for (size_t i = 0; i < MAX(count, 1); i++) {
        uint32_t pid = count ? pids[i] : own;
        bool repeated = false;
        for (size_t j = 0; j < targets->count; j++)
            repeated |= targets->list[j].pid == (pid_t)pid;
        struct failure failure;
        int r = repeated
                    ? 0
                    : access_hold(&connection->peer, pid, &targets->list[targets->count], &failure);
        if (r < 0)
            return refuse_pid(connection, r, pid, "%s", failure.text);
        targets->count += !repeated;
    }
    return 0;
}

static int open_session(const struct connection *connection, const Gpud__StartRequest *request,
                        const struct process_ref *first, struct session **session) {
    struct process_facts facts;
    procfs_describe(first, &facts);
    struct session_wish wish = {connection->peer, GPUD__SESSION_INFO__INIT, GPUD__OPTIONS__INIT,
                                request->duration_ms};
    wish.listing.command = *request->command ? request->command : facts.command;
    if (request->options)
        wish.options = *request->options;
    wish.listing.fleet = request->fleet;
    wish.listing.fleet_host = request->fleet_host;
    wish.listing.clock_offset_ns = request->clock_offset_ns;
    wish.listing.clock_error_ns = request->clock_error_ns;
    wish.start_at_ns = request->start_at_ns;
    wish.unattended = request->unattended;
    wish.options.give_way = false;
    wish.options.stall_ms = 0;
    return session_new(connection->daemon, &wish, session);
}

void requests_start(struct connection *connection, const Gpud__StartRequest *request) {
    __attribute__((cleanup(let_targets_go))) struct targets targets = {0};
    if (check_options(connection, request) < 0 || check_schedule(connection, request) < 0 ||
        check_room(connection) < 0 ||
        hold_targets(connection, request->pids, request->n_pids, &targets) < 0)
        return;
    for (size_t i = 0; i < targets.count; i++)
        if (check_startable(connection, request, &targets.list[i]) < 0)
            return;

    struct session *session;
    int r = open_session(connection, request, &targets.list[0], &session);
    if (r < 0) {
        connection_send_error(connection, r, "cannot start a session: %s", strerror(-r));
        return;
    }
    if (request->launched) {
        session->launcher_id = connection->id;
        session->launched_pid = targets.list[0].pid;
    }
    for (size_t i = 0; i < targets.count; i++)
        members_expect(session, procfs_hold_again(&targets.list[i]), request->command);
    for (size_t i = 0; i < MIN(request->n_left_out, MAX_PIDS); i++)
        ingest_diagnose(session->ingest, NO_PROCESS, SEVERITY_WARNING,
                        "process %u was chosen too, but is not traced: it %.300s",
                        request->left_out[i]->pid, request->left_out[i]->text);
    note_roots(connection, request, session);
    connection->awaited = AWAIT_STARTED;
    connection->awaited_session = session;
}

/* Returns the one session that all the PIDs are in, or answers with the reason. */
static struct session *session_of_pids(struct connection *connection,
                                       const Gpud__StopRequest *request) {
    __attribute__((cleanup(let_targets_go))) struct targets targets = {0};
    if (hold_targets(connection, request->pids, request->n_pids, &targets) < 0)
        return NULL;
    struct session *found = NULL;
    for (size_t i = 0; i < targets.count; i++) {
        uint32_t pid = (uint32_t)targets.list[i].pid;
        struct session *session = members_session_of((pid_t)pid);
        if (!session)
            refuse_pid(connection, -ESRCH, pid, "is not being traced");
        else if (!peer_may_touch(&connection->peer, session->uid))
            refuse_pid(connection, -EPERM, pid,
                       "is being traced by another user, who must stop it");
        else if (found && session != found)
            refuse_pid(connection, -EINVAL, pid,
                       "is in another session than process %u; stop them one at a time",
                       (uint32_t)targets.list[0].pid);
        else {
            found = session;
            continue;
        }
        return NULL;
    }
    return found;
}

void requests_stop(struct connection *connection, const Gpud__StopRequest *request) {
    uint64_t id = session_named_by(connection, request);
    struct session *session = id ? session_find(id) : session_of_pids(connection, request);
    if (id && (!session || !peer_may_touch(&connection->peer, session->uid))) {
        lookups_begin(connection, LOOKUP_INFO, id);
        return;
    }
    if (!session)
        return;
    if (session->patron) {
        connection_send_error(connection, -EPERM,
                              "session %" PRIu64 " is watch's, and ends with its job or its rule; "
                              "see gpuctl watch",
                              id);
        return;
    }
    unclaimed_forget(session->id);
    if (request->has_wait_status && session->launcher_id == connection->id) {
        session->launched_ended_ns = monotonic_ns();
        session->launched_wait_status = request->wait_status & 0xffff;
    }
    connection->awaited = AWAIT_STOPPED;
    connection->awaited_session = session;
    session_stop(session);
}

static void stop_awaiting(struct connection *connection) {
    connection->awaited = AWAIT_NOTHING;
    connection->awaited_session = NULL;
}

void requests_on_started(struct session *session) {
    uint32_t pending[MAX_PIDS];
    Gpud__Started started = GPUD__STARTED__INIT;
    started.session = session->id;
    started.token = session->launched_pid ? session->token : 0;
    started.ready_ns = members_census(session).last_ready_ns;
    started.pending_pids = pending;
    started.n_pending_pids = members_list(session, true, pending, MAX_PIDS);
    if (!session->launched_pid && !session->stop_wanted)
        note_unclaimed(session);

    struct connection *connection;
    LIST_FOREACH (connection, &connections, link) {
        if (connection->awaited_session == session && connection->awaited == AWAIT_STARTED) {
            stop_awaiting(connection);
            connection_send(connection, MESSAGE(STARTED, started, &started), -1);
        }
    }
}

void requests_on_finished(struct session *session, const Gpud__SessionInfo *outcome) {
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link) {
        if (connection->awaited_session != session)
            continue;
        stop_awaiting(connection);
        if (!outcome->id)
            connection_send_error(connection, -EIO, "cannot start a session: %s", outcome->note);
        else
            connection_send(connection,
                            MESSAGE(SESSION_INFO, session_info, (Gpud__SessionInfo *)outcome), -1);
    }
}
