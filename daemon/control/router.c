#include "router.h"

#include "attach_requests.h"
#include "checkup.h"
#include "lookups.h"
#include "members.h"
#include "process_list.h"
#include "requests.h"
#include "supply.h"
#include "watch/recorder.h"
#include "watch/watch.h"
#include "watch/watch_requests.h"

#include <string.h>

static void on_hello(struct connection *connection, const Gpud__Hello *hello) {
    if (hello->version < 1 || hello->version > PROTOCOL_VERSION) {
        connection_reject(connection, -EPROTONOSUPPORT,
                          "the client speaks protocol %u, and gpud " GPUD_RELEASE
                          " speaks 1 to %d; upgrade the daemon",
                          hello->version, PROTOCOL_VERSION);
        return;
    }
    connection->greeted = true;
    connection->traceable = hello->traceable;
    connection->attached = connection->adopted || hello->attached;
    connection->inner_pid = (pid_t)MIN(hello->inner_pid, INT_MAX);
    snprintf(connection->command, sizeof(connection->command), "%s", hello->command);

    snprintf(connection->job, sizeof(connection->job), "%s", hello->job);
    environment_clean_job(connection->job, "");
    if (strcmp(connection->job, "..") == 0)
        memcpy(connection->job, "__", 2);
    connection->opts_out = hello->opts_out;
    connection->joining = hello->joining;
    char *end;
    long long rank = strtoll(hello->rank, &end, 10);
    connection->rank = end != hello->rank && !*end && rank >= 0 ? rank : -1;

    Gpud__Welcome welcome = GPUD__WELCOME__INIT;
    welcome.version = PROTOCOL_VERSION;
    welcome.release = GPUD_RELEASE;
    welcome.pid = (uint32_t)connection->peer.process.pid;
    connection_send(connection, MESSAGE(WELCOME, welcome, &welcome), -1);
    if (hello->traceable && !hello->joining)
        members_offer(connection);
    if (hello->traceable)
        watch_soon();
}

/* Returns whether it was a message of a traceable process. */
static bool route_traced(struct connection *connection, Gpud__Message **message, int *passed_fd) {
    const Gpud__Message *m = *message;
    switch (m->body_case) {
    case GPUD__MESSAGE__BODY_JOIN:
        connection->joining = false;
        members_on_join(connection, m->join, take_fd(passed_fd));
        return true;
    case GPUD__MESSAGE__BODY_READY:
        members_on_ready(connection, m->ready->session);
        return true;
    case GPUD__MESSAGE__BODY_STOPPED:
        members_on_stopped(connection, m->stopped->session);
        return true;
    case GPUD__MESSAGE__BODY_RANGE_BATCH:
        members_on_batch(connection, message);
        return true;
    case GPUD__MESSAGE__BODY_MODULE_FILE:
        members_on_module_file(connection, m->module_file, passed_fd);
        return true;
    case GPUD__MESSAGE__BODY_ERROR:
        members_on_failure(connection, m->error->text);
        return true;
    case GPUD__MESSAGE__BODY_CUPTI_REQUEST:
        supply_on_request(connection, m->cupti_request);
        return true;
    case GPUD__MESSAGE__BODY_PRESENCE:
        connection->cupti = m->presence->cupti;
        connection->releases = m->presence->releases;
        snprintf(connection->cupti_detail, sizeof(connection->cupti_detail), "%s",
                 m->presence->detail);
        return true;
    default:
        return false;
    }
}

static void tell_clock(struct connection *connection) {
    Gpud__Clock clock = GPUD__CLOCK__INIT;
    clock.epoch_ns = clock_ns(CLOCK_REALTIME);
    clock.monotonic_ns = monotonic_ns();
    connection_send(connection, MESSAGE(CLOCK, clock, &clock), -1);
}

static void route_request(struct connection *connection, const Gpud__Message *message) {
    switch (message->body_case) {
    case GPUD__MESSAGE__BODY_START_REQUEST:
        requests_start(connection, message->start_request);
        break;
    case GPUD__MESSAGE__BODY_STOP_REQUEST:
        requests_stop(connection, message->stop_request);
        break;
    case GPUD__MESSAGE__BODY_PROCESSES_REQUEST:
        process_list_begin(connection, message->processes_request);
        break;
    case GPUD__MESSAGE__BODY_ATTACH_REQUEST:
        attach_requests_begin(connection, message->attach_request);
        break;
    case GPUD__MESSAGE__BODY_DOCTOR_REQUEST:
        checkup_begin(connection, message->doctor_request);
        break;
    case GPUD__MESSAGE__BODY_OPEN_REQUEST:
        lookups_begin(connection, LOOKUP_OPEN, message->open_request->session);
        break;
    case GPUD__MESSAGE__BODY_REMOVE_REQUEST:
        lookups_begin(connection, LOOKUP_REMOVE, message->remove_request->session);
        break;
    case GPUD__MESSAGE__BODY_SESSIONS_REQUEST:
        lookups_begin(connection,
                      message->sessions_request->with_windows ? LOOKUP_LIST_ALL : LOOKUP_LIST, 0);
        break;
    case GPUD__MESSAGE__BODY_WATCH_REQUEST:
        watch_requests_begin(connection, message->watch_request);
        break;
    case GPUD__MESSAGE__BODY_HISTORY_REQUEST:
        watch_requests_read_history(connection, message->history_request);
        break;
    case GPUD__MESSAGE__BODY_SNAPSHOT_REQUEST:
        recorder_on_request(connection, message->snapshot_request->recorder);
        break;
    case GPUD__MESSAGE__BODY_CLOCK_REQUEST:
        tell_clock(connection);
        break;
    case GPUD__MESSAGE__BODY_PUSH_REQUEST:
        lookups_begin(connection, LOOKUP_PUSH, message->push_request->session);
        break;
    case GPUD__MESSAGE__BODY_STATUS_REQUEST:
        lookups_begin(connection, LOOKUP_STATUS, 0);
        break;
    default:
        connection_send_error(connection, -EOPNOTSUPP,
                              "gpud " GPUD_RELEASE
                              " does not know this message, or does not expect "
                              "it on this connection");
    }
}

void router_on_message(struct connection *connection, Gpud__Message **message, int *passed_fd) {
    bool is_hello = (*message)->body_case == GPUD__MESSAGE__BODY_HELLO;
    if (is_hello == connection->greeted)
        connection_reject(connection, -EPROTO, "Hello must be the first message, and come once");
    else if (is_hello)
        on_hello(connection, (*message)->hello);
    else if (connection->traceable && route_traced(connection, message, passed_fd))
        return;
    else if (connection->adopted)
        connection_reject(connection, -EPERM,
                          "a connection that an attach made is only for being traced");
    else if (connection->awaited != AWAIT_NOTHING)
        connection_reject(connection, -EPROTO, "a request came before the last one was answered");
    else
        route_request(connection, *message);
}

void router_on_rejection(struct connection *connection, int error, const char *why) {
    if (error == -EDQUOT)
        sessions_on_refused_peer(connection->peer.uid, monotonic_ns(),
                                 "the daemon turned away some of this user's, at the limit "
                                 "connections_per_user in gpud.conf");
    members_on_failure(connection, why);
}

void router_on_close(struct connection *connection) {
    members_on_close(connection);
    watch_on_close(connection);
}
