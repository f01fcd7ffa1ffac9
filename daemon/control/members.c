#include "members.h"

#include "attach_requests.h"
#include "log.h"

/* Row ids have room for 2^23 process images. */
#define MAX_PROCESSES 1000000
/* A process that is ending closes its socket first. */
#define REPEAT_AFTER_NS (100 * NS_PER_MS)
/* A user who takes over from watch is waiting. */
#define DISMISSAL_DRAIN_MS 200

enum member_state {
    MEMBER_EXPECTED,
    MEMBER_ASKED,
    MEMBER_JOINED,
    MEMBER_READY,
    MEMBER_LEFT
};

struct member {
    LIST_ENTRY(member) link;
    struct session *session;
    uint32_t number; /* its process_id */
    enum member_state state;
    struct process_ref process;
    struct connection *connection; /* from ASKED to READY */
    int64_t missed_since_ns;       /* if it connected after the session was reported as started */
    int64_t repeat_at_ns;          /* when to attach again, or 0 */
    bool gone;                     /* its end is already in the store, if not its status */
    bool awaits_watch;             /* it is EXPECTED, and is leaving a session of watch's */
    bool dismissed;
    int64_t ready_ns; /* these two are 0 until then */
    int64_t stopped_ns;
};

static struct member *add(struct session *session, struct process_ref process) {
    struct member *member = must_allocate(sizeof(*member));
    member->session = session;
    member->number = ++session->last_process;
    member->process = process;
    LIST_INSERT_HEAD(&session->members, member, link);
    if (session->launched_pid && process.pid == session->launched_pid)
        session->launched_process = member->number;
    return member;
}

static void forget(struct member *member) {
    if (member->connection)
        member->connection->member = NULL;
    LIST_REMOVE(member, link);
    procfs_let_go(&member->process);
    free(member);
}

/* `command` may be NULL or empty, and `since_ns` 0 for now. */
static void describe(const struct member *member, const char *command, int64_t since_ns) {
    struct process_facts facts;
    procfs_describe(&member->process, &facts);
    if (since_ns)
        facts.start_ns = since_ns;
    const struct connection *connection = member->connection;
    if (connection) {
        facts.inner_pid = connection->inner_pid;
        facts.rank = connection->rank;
        if (!*facts.job)
            memcpy(facts.job, connection->job, sizeof(facts.job));
        command = command && *command ? command : connection->command;
    }
    if (command && *command)
        snprintf(facts.command, sizeof(facts.command), "%s", command);
    ingest_describe(member->session->ingest, member->number, &facts);
}

void members_expect(struct session *session, struct process_ref process, const char *command) {
    struct member *member = add(session, process);
    describe(member, command, 0);
    /* In case it calls exec before it is asked. */
    const struct connection *connection = connection_of(&process);
    if (connection && connection->attached)
        member->repeat_at_ns = monotonic_ns() + REPEAT_AFTER_NS;
}

/* The latest image of a process that is still alive. */
static struct member *find(const struct session *session, pid_t pid) {
    struct member *member;
    LIST_FOREACH (member, &session->members, link)
        if (pid && member->process.pid == pid && !procfs_has_ended(&member->process))
            break;
    return member;
}

struct session *members_session_of(pid_t pid) {
    struct session *session;
    LIST_FOREACH (session, &sessions, link)
        if (!session->patron && find(session, pid))
            break;
    return session;
}

uint32_t members_number_of(const struct session *session, pid_t pid) {
    const struct member *member = find(session, pid);
    return member ? member->number : 0;
}

struct session *member_session(const struct member *member) {
    return member->session;
}

static void leave(struct member *member, enum departure departure) {
    const struct session *session = member->session;
    ingest_detach(session->ingest, member->number, departure);
    if (session->patron)
        ingest_traced(session->ingest, member->number, member->ready_ns,
                      member->stopped_ns ? member->stopped_ns : monotonic_ns());
    else if (departure == DEPARTURE_GONE && member->connection->attached)
        member->repeat_at_ns = monotonic_ns() + REPEAT_AFTER_NS;
    member->connection->member = NULL;
    member->connection = NULL;
    member->state = MEMBER_LEFT;
    member->gone = departure == DEPARTURE_GONE;
    session_poke(member->session);
}

/* Returns the connection's member in the session, or NULL if the session has no more room. */
static struct member *admit(struct session *session, struct connection *connection) {
    pid_t pid = connection->peer.process.pid;
    struct member *member;
    LIST_FOREACH (member, &session->members, link)
        if (member->process.pid == pid && member->state == MEMBER_EXPECTED)
            break;
    if (!member && session->last_process == MAX_PROCESSES) {
        ingest_refuse_more(session->ingest);
        return NULL;
    }
    if (!member)
        member = add(session, procfs_hold_again(&connection->peer.process));
    member->connection = connection;
    member->repeat_at_ns = 0;
    member->state = MEMBER_ASKED;
    connection->member = member;
    return member;
}

static void ask(struct session *session, struct connection *connection) {
    /* Checked again here: the process may have changed its user since the request. */
    if (!session->by_admin && connection->peer.uid != session->uid)
        return;
    struct member *member = admit(session, connection);
    if (!member)
        return;
    describe(member, NULL, 0);
    member->missed_since_ns = session->announced && !session->patron ? monotonic_ns() : 0;
    Gpud__Start start = GPUD__START__INIT;
    start.session = session->id;
    start.options = &session->options;
    connection_send(connection, MESSAGE(START, start, &start), -1);
}

void members_offer(struct connection *connection) {
    struct session *session = members_session_of(connection->peer.process.pid);
    if (session && session->state == SESSION_RECORDING)
        ask(session, connection);
}

void members_invite(struct session *session, struct connection *connection) {
    if (!connection->member && !members_session_of(connection->peer.process.pid))
        ask(session, connection);
}

void members_start(struct session *session) {
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link) {
        struct member *member =
            connection->traceable ? find(session, connection->peer.process.pid) : NULL;
        if (member && !connection->member) {
            ask(session, connection);
        } else if (member && connection->member->session->patron) {
            member->awaits_watch = true;
            members_dismiss(connection, "was taken over by a user's session");
        }
    }
}

static void send_stop(struct connection *connection, uint64_t session_id, uint32_t drain_ms) {
    Gpud__Stop stop = GPUD__STOP__INIT;
    stop.session = session_id;
    stop.drain_ms = drain_ms;
    connection_send(connection, MESSAGE(STOP, stop, &stop), -1);
}

static void stop(struct member *member, uint32_t drain_ms) {
    if (member->stopped_ns)
        return;
    member->stopped_ns = monotonic_ns();
    send_stop(member->connection, member->session->id, drain_ms);
}

void members_dismiss(struct connection *connection, const char *why) {
    struct member *member = connection->member;
    if (!member || !member->session->patron || member->stopped_ns)
        return;
    member->dismissed = true;
    ingest_diagnose(member->session->ingest, member->number, SEVERITY_INFO,
                    "the process is not traced here from now on: it %s", why);
    stop(member, DISMISSAL_DRAIN_MS);
}

static struct member *member_in(const struct connection *connection, uint64_t session_id) {
    struct member *member = connection->member;
    return member && member->session->id == session_id ? member : NULL;
}

/* The token is the session's owner's to give, through the environment. */
static struct member *admit_by_token(struct connection *connection, const Gpud__Join *join) {
    struct session *session = session_find(join->session);
    if (connection->member || !session || session->token != join->token ||
        session->state == SESSION_SEALING)
        return NULL;
    struct member *member = admit(session, connection);
    if (member && session->state == SESSION_DRAINING)
        send_stop(connection, session->id, DRAIN_MS);
    return member;
}

static void turn_away_if_swamped(struct connection *connection) {
    if (ingest_is_swamped(connection->member->session->ingest))
        connection_reject(connection, -ENOBUFS,
                          "the daemon is too far behind, and holds all the memory for the "
                          "session's owner that it may (memory_per_user in gpud.conf)");
}

void members_on_join(struct connection *connection, const Gpud__Join *join, int pool_fd) {
    struct member *member =
        join->token ? admit_by_token(connection, join) : member_in(connection, join->session);
    if (!member || member->state != MEMBER_ASKED) {
        close_fd(&pool_fd);
        send_stop(connection, join->session, 0);
        /* It may have outlived the session in its environment, and be wanted by another. */
        if (!connection->member && join->token)
            members_offer(connection);
        return;
    }
    describe(member, member->session->options.arguments ? join->command_line : NULL, join->time_ns);
    ingest_attach(member->session->ingest, member->number, member->process.pid, pool_fd,
                  &connection->account->memory, member->missed_since_ns);
    member->state = join->token ? MEMBER_READY : MEMBER_JOINED;
    turn_away_if_swamped(connection);
}

void members_on_ready(struct connection *connection, uint64_t session_id) {
    struct member *member = member_in(connection, session_id);
    if (member && member->state == MEMBER_JOINED) {
        member->state = MEMBER_READY;
        member->ready_ns = monotonic_ns();
        if (member->session->patron)
            ingest_traced(member->session->ingest, member->number, member->ready_ns, 0);
        session_poke(member->session);
    }
}

void members_on_stopped(struct connection *connection, uint64_t session_id) {
    struct member *member = member_in(connection, session_id);
    if (!member)
        return;
    bool was_watched = member->session->patron;
    leave(member, DEPARTURE_STOPPED);
    if (member->dismissed)
        forget(member);
    if (was_watched)
        members_offer(connection);
}

void members_on_batch(struct connection *connection, Gpud__Message **message) {
    struct member *member = member_in(connection, (*message)->range_batch->session);
    if (!member || member->state == MEMBER_ASKED) {
        connection_send_error(connection, -ESRCH,
                              "a batch came for a session that this process is "
                              "not in: send Join first, and nothing after Stopped");
        return;
    }
    ingest_batch(member->session->ingest, member->number, *message);
    *message = NULL;
    turn_away_if_swamped(connection);
}

void members_on_module_file(struct connection *connection, const Gpud__ModuleFile *file, int *fd) {
    struct member *member = member_in(connection, file->session);
    if (member && member->session->options.stack_interval && *fd >= 0 &&
        file->module <= MAX_STACK_MODULES)
        ingest_module_file(member->session->ingest, member->number, (int)file->module, fd);
}

void members_on_failure(struct connection *connection, const char *why) {
    struct member *member = connection->member;
    if (!member)
        return;
    ingest_diagnose(member->session->ingest, member->number, SEVERITY_ERROR,
                    "the process is not traced from here on: %.300s", why);
    leave(member, DEPARTURE_FAILED);
    connection->failed_ns = monotonic_ns();
    if (member->session->patron)
        members_offer(connection);
}

void members_on_close(struct connection *connection) {
    if (connection->member)
        leave(connection->member, DEPARTURE_GONE);
}

static bool has_later_image(const struct member *member) {
    const struct member *other = LIST_FIRST(&member->session->members);
    while (other != member && other->process.pid != member->process.pid)
        other = LIST_NEXT(other, link);
    return other != member;
}

static void store_exit(const struct member *member) {
    struct session *session = member->session;
    /* The command's parent brings its status, on any kernel. */
    if (member->number == session->launched_process &&
        (session->launched_ended_ns || connection_find(session->launcher_id)))
        return;
    int status = procfs_wait_status(&member->process);
    if (status != UNKNOWN_WAIT_STATUS || !member->gone)
        ingest_exit(session->ingest, member->number, status, monotonic_ns());
}

void members_reap(struct session *session) {
    /* An exit status belongs to the last image alone, so those that exec replaced go first. */
    struct member *next;
    for (struct member *member = LIST_FIRST(&session->members); member; member = next) {
        next = LIST_NEXT(member, link);
        if (member->state == MEMBER_LEFT && member->process.pid && has_later_image(member))
            forget(member);
    }
    for (struct member *member = LIST_FIRST(&session->members); member; member = next) {
        next = LIST_NEXT(member, link);
        /* A command that was quick to end may have a Join still waiting to be read. */
        bool may_join = member->state == MEMBER_EXPECTED && connection_find(session->launcher_id);
        if (!member->connection && !may_join && procfs_has_ended(&member->process)) {
            store_exit(member);
            if (session->patron && session->patron->process_ended)
                session->patron->process_ended(session, member->number);
            forget(member);
        }
    }
}

void members_attach_again(struct session *session) {
    struct member *member;
    LIST_FOREACH (member, &session->members, link) {
        if (!member->repeat_at_ns || monotonic_ns() < member->repeat_at_ns)
            continue;
        member->repeat_at_ns = 0;
        attach_requests_repeat(session, &member->process, member->number);
    }
}

void members_stop(struct session *session) {
    struct member *member;
    LIST_FOREACH (member, &session->members, link) {
        if (member->connection)
            stop(member, DRAIN_MS);
        else if (member->state == MEMBER_EXPECTED && member->awaits_watch)
            ingest_diagnose(
                session->ingest, member->number, SEVERITY_WARNING,
                "the process never answered; it may be suspended, or blocked in the driver");
        else if (member->state == MEMBER_EXPECTED && !session->launched_pid)
            ingest_diagnose(session->ingest, member->number, SEVERITY_WARNING,
                            "the process never connected: it made no CUDA, NVTX or gpud call (if "
                            "it is a launcher, use --tree), or its "
                            "GPUD_SOCKET names another daemon");
    }
}

void members_give_up(struct session *session) {
    struct member *member;
    LIST_FOREACH (member, &session->members, link) {
        struct connection *connection = member->connection;
        if (connection)
            leave(member, DEPARTURE_UNRESPONSIVE);
        if (connection && session->patron)
            members_offer(connection);
    }
    members_reap(session);
    if (session->launched_ended_ns)
        ingest_exit(session->ingest, session->launched_process, session->launched_wait_status,
                    session->launched_ended_ns);
}

void members_free(struct session *session) {
    struct member *next;
    for (struct member *member = LIST_FIRST(&session->members); member; member = next) {
        next = LIST_NEXT(member, link);
        forget(member);
    }
}

struct member_census members_census(const struct session *session) {
    struct member_census census = {0};
    const struct member *member;
    LIST_FOREACH (member, &session->members, link) {
        census.expected += member->state == MEMBER_EXPECTED;
        census.starting += member->state == MEMBER_ASKED || member->state == MEMBER_JOINED ||
                           (member->state == MEMBER_EXPECTED && member->awaits_watch);
        census.stopping += member->connection != NULL;
        if (member->ready_ns &&
            (!census.first_ready_ns || member->ready_ns < census.first_ready_ns))
            census.first_ready_ns = member->ready_ns;
        census.last_ready_ns = MAX(census.last_ready_ns, member->ready_ns);
    }
    return census;
}

size_t members_list(const struct session *session, bool only_pending, uint32_t *pids, size_t most) {
    size_t count = 0;
    const struct member *member;
    LIST_FOREACH (member, &session->members, link)
        if ((!only_pending || member->state < MEMBER_READY) && count < most)
            pids[count++] = (uint32_t)member->process.pid;
    return count;
}
