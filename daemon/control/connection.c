#include "connection.h"

#include "log.h"
#include "router.h"
#include "turns.h"

#include <stdarg.h>
#include <string.h>

#define FRAMES_PER_TURN 16
/* A connection that holds no more is not the one to blame for its user's memory. */
#define HARMLESS_BYTES 8192
#define MAX_UNREAD_FRAMES 32
#define MAX_GROUPS 1024

struct outgoing {
    STAILQ_ENTRY(outgoing) link;
    uint8_t *bytes;
    size_t size;
    size_t sent;
    int passed_fd;
};

struct connection_list connections;

static void drop_first_frame(struct connection *connection) {
    struct outgoing *frame = STAILQ_FIRST(&connection->output);
    STAILQ_REMOVE_HEAD(&connection->output, link);
    connection->output_frames--;
    connection->output_bytes -= frame->size;
    close_fd(&frame->passed_fd);
    free(frame->bytes);
    free(frame);
}

static void on_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    LIST_REMOVE(connection, link);
    while (connection->output_frames)
        drop_first_frame(connection);
    frame_reader_reset(&connection->reader);
    allowance_give(&connection->account->memory, connection->charged_bytes);
    procfs_let_go(&connection->peer.process);
    close(connection->fd);
    free(connection);
}

/* It stays in the list until it is freed, so that closing is safe while the list is walked. */
void connection_close(struct connection *connection) {
    if (connection->closed)
        return;
    connection->closed = true;
    connection->account->connections--;
    connection->traceable = false;
    connection->awaited = AWAIT_NOTHING;
    connection->awaited_session = NULL;
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    router_on_close(connection);
}

void connections_close_all(void) {
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link)
        connection_close(connection);
}

struct connection *connection_find(uint64_t id) {
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link)
        if (connection->id == id && !connection->closed)
            break;
    return connection;
}

struct connection *connection_of(const struct process_ref *process) {
    struct connection *connection;
    /* A child may keep the socket of an earlier process that had this PID. */
    LIST_FOREACH (connection, &connections, link)
        if (connection->traceable && connection->peer.process.pid == process->pid &&
            !procfs_has_ended(&connection->peer.process))
            break;
    return connection;
}

/* Returns false if the connection has come to hold more than its user may. */
static bool charge(struct connection *connection) {
    struct allowance *memory = &connection->account->memory;
    size_t before = connection->charged_bytes;
    connection->charged_bytes = connection->reader.body_bytes + connection->output_bytes;
    allowance_give(memory, before);
    allowance_charge(memory, connection->charged_bytes);
    return allowance_has_room(memory, SHARE_FOR_FRAMES, 0) ||
           connection->charged_bytes <= MAX(before, HARMLESS_BYTES);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void write_output(struct connection *connection) {
    while (connection->output_frames) {
        struct outgoing *frame = STAILQ_FIRST(&connection->output);
        ssize_t sent = frame_write(connection->fd, frame->bytes + frame->sent,
                                   frame->size - frame->sent, frame->passed_fd);
        if (sent == -EAGAIN)
            break;
        /* A peer that is still there must not wait for a reply that will not come. */
        if (sent < 0)
            shutdown(connection->fd, SHUT_WR);
        close_fd(&frame->passed_fd);
        frame->sent += (size_t)MAX(sent, 0);
        if (sent < 0 || frame->sent == frame->size)
            drop_first_frame(connection);
    }
    if (!charge(connection))
        shutdown(connection->fd, SHUT_RDWR);
    uv_poll_start(&connection->poll, UV_READABLE | (connection->output_frames ? UV_WRITABLE : 0),
                  on_ready);
}

void connection_send(struct connection *connection, const Gpud__Message *message, int passed_fd) {
    size_t size = 0;
    bool room = !connection->closed && connection->output_frames < MAX_UNREAD_FRAMES;
    uint8_t *bytes = room ? frame_pack(message, &size) : NULL;
    if (!bytes) {
        close_fd(&passed_fd);
        shutdown(connection->fd, SHUT_RDWR);
        return;
    }
    struct outgoing *frame = must_allocate(sizeof(*frame));
    *frame = (struct outgoing){.bytes = bytes, .size = size, .passed_fd = passed_fd};
    STAILQ_INSERT_TAIL(&connection->output, frame, link);
    connection->output_frames++;
    connection->output_bytes += size;
    write_output(connection);
}

static void send_error(struct connection *connection, int code, char *text) {
    Gpud__Error error = GPUD__ERROR__INIT;
    error.code = -code;
    error.text = text;
    connection_send(connection, MESSAGE(ERROR, error, &error), -1);
}

void connection_send_error(struct connection *connection, int error, const char *format, ...) {
    char text[1280];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    send_error(connection, error, text);
}

void connection_reject(struct connection *connection, int error, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (accounts_may_log(connection->account))
        log_info("dropped pid %d of user %u: %s", connection->peer.process.pid,
                 connection->peer.uid, text);
    send_error(connection, error, text);
    router_on_rejection(connection, error, text);
    connection_close(connection);
}

void connection_read(struct connection *connection, int64_t deadline_ns) {
    for (int turn = 0;
         turn < FRAMES_PER_TURN && !connection->closed && (!turn || monotonic_ns() < deadline_ns);
         turn++) {
        AUTO_MESSAGE Gpud__Message *message = NULL;
        AUTO_CLOSE int passed_fd = -1;
        int r = frame_read(&connection->reader, connection->fd, &message, &passed_fd);
        if (!charge(connection))
            connection_reject(connection, -ENOBUFS,
                              "the daemon holds all the memory for you that it may "
                              "(memory_per_user in gpud.conf)");
        else if (r == 0)
            router_on_message(connection, &message, &passed_fd);
        else if (r == -EAGAIN)
            return;
        else if (r == -EMSGSIZE)
            connection_reject(connection, r,
                              "malformed frame: its length is over the limit of %u bytes",
                              FRAME_REQUEST_MAX_BYTES);
        else if (r == -EBADMSG)
            connection_reject(connection, r, "malformed frame: it is not a gpud.Message");
        else if (r == -ENODATA)
            connection_reject(connection, r, "malformed frame: the stream ended inside it");
        else
            connection_close(connection);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    struct connection *connection = poll->data;
    /* On an error libuv stops polling, and writing starts it again. The read tells what is left. */
    if (status < 0 || events & UV_WRITABLE)
        write_output(connection);
    if (status < 0 || events & UV_READABLE)
        turns_request(connection);
}

static bool is_in_group(int fd, gid_t primary, gid_t group) {
    gid_t groups[MAX_GROUPS];
    socklen_t size = sizeof(groups);
    if (group == NO_GROUP || primary == group)
        return group != NO_GROUP;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(gid_t); i++)
        if (groups[i] == group)
            return true;
    return false;
}

/* Peers can come and go faster than they get their turns, and those that have gone do not count. */
static bool is_over_the_limit(const struct connection *newest) {
    uint64_t limit = newest->daemon->config.connections_per_user;
    if (newest->account->connections <= limit)
        return false;
    for (struct connection *other = LIST_NEXT(newest, link); other; other = LIST_NEXT(other, link))
        if (other->account == newest->account && other->wants_turn && !other->greeted)
            connection_read(other, NO_DEADLINE);
    return newest->account->connections > limit;
}

static void open_socket(struct daemon *daemon, int fd, bool adopted) {
    static uint64_t last_id;
    struct ucred credentials;
    socklen_t size = sizeof(credentials);
    struct connection *connection = must_allocate(sizeof(*connection));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0 ||
        uv_poll_init(daemon->loop, &connection->poll, fd) < 0) {
        close(fd);
        free(connection);
        return;
    }
    connection->daemon = daemon;
    connection->id = ++last_id;
    connection->fd = fd;
    connection->adopted = adopted;
    connection->poll.data = connection;
    connection->peer = (struct peer){
        procfs_hold_peer(fd, credentials.pid), credentials.uid, credentials.gid,
        credentials.uid == 0 || is_in_group(fd, credentials.gid, daemon->config.admin_group)};
    connection->account = accounts_find(daemon, credentials.uid);
    connection->account->connections++;
    frame_reader_init(&connection->reader, FRAME_REQUEST_MAX_BYTES);
    STAILQ_INIT(&connection->output);
    LIST_INSERT_HEAD(&connections, connection, link);
    uv_poll_start(&connection->poll, UV_READABLE, on_ready);

    if (is_over_the_limit(connection))
        connection_reject(connection, -EDQUOT,
                          "you have %llu connections to the daemon, which is its limit "
                          "(connections_per_user in gpud.conf)",
                          (unsigned long long)daemon->config.connections_per_user);
    else if (adopted)
        connection_read(connection, NO_DEADLINE);
    else
        turns_request(connection);
}

void connection_open(struct daemon *daemon, int fd) {
    open_socket(daemon, fd, false);
}

void connection_adopt(struct daemon *daemon, int fd) {
    open_socket(daemon, fd, true);
}
