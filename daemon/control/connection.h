/* The daemon's end of each socket: who is there, and frames in and out without ever blocking.
 *
 * libuv's streams can pass only other streams, and a pool is a memfd, so this polls the descriptor
 * itself. A connection is freed after its handlers have returned, never under them. */
#pragma once

#include "accounts.h"
#include "frame.h"
#include "procfs.h"

#include <sys/queue.h>

/* From the socket's credentials alone. */
struct peer {
    struct process_ref process;
    uid_t uid;
    gid_t gid;
    bool admin; /* may act on every user's processes and sessions */
};

static inline bool peer_may_touch(const struct peer *peer, uid_t owner) {
    return peer->admin || peer->uid == owner;
}

/* What a request is waiting for. */
enum awaited {
    AWAIT_NOTHING,
    AWAIT_LOOKUP,
    AWAIT_STARTED,
    AWAIT_STOPPED,
    AWAIT_READABLE
};

struct outgoing;

struct connection {
    LIST_ENTRY(connection) link;
    struct daemon *daemon;
    uint64_t id; /* never reused, unlike the address */
    struct peer peer;
    struct account *account;
    /* It came from an attach, perhaps out of a container, and so may make no requests. */
    bool adopted;
    int cupti_copies;

    /* What the peer has said of itself. */
    bool greeted;
    bool traceable;
    bool attached; /* it has the library by an attach, this daemon's or an earlier one's */
    char command[64];
    pid_t inner_pid;
    int64_t rank;
    char job[JOB_BYTES];
    bool opts_out;
    bool joining; /* a session from its environment, which it has yet to name */
    uint32_t releases;
    Gpud__CuptiState cupti;
    char cupti_detail[160];

    struct member *member;   /* its place in a session, if it is being traced */
    int64_t failed_ns;       /* when it last could not join one, or 0 */
    struct watched *watched; /* watch/watch.c's, or NULL */
    enum awaited awaited;
    struct session *awaited_session;
    uint64_t awaited_id; /* for AWAIT_READABLE, the session that was asked for */

    /* turns.c's. */
    bool wants_turn;
    int64_t due_ns;
    int64_t last_turn_ns;

    /* connection.c's own. */
    int fd;
    bool closed;
    uv_poll_t poll;
    struct frame_reader reader;
    STAILQ_HEAD(, outgoing) output;
    size_t output_frames;
    size_t output_bytes;
    size_t charged_bytes; /* of unfinished frames, in and out */
};

LIST_HEAD(connection_list, connection);
extern struct connection_list connections;

/* Takes over an accepted socket. */
void connection_open(struct daemon *daemon, int fd);
/* The same for a socket that an attach has brought, and reads what has already come. */
void connection_adopt(struct daemon *daemon, int fd);
struct connection *connection_find(uint64_t id);
/* The connection over which a live process can be traced, or NULL. */
struct connection *connection_of(const struct process_ref *process);
/* Reads a few frames now, and after the first, none once the deadline has passed. */
void connection_read(struct connection *connection, int64_t deadline_ns);
void connection_close(struct connection *connection);
void connections_close_all(void);

/* Sending never closes the connection there and then: a peer that has died may have left frames
 * that are still to be read. `passed_fd` is taken over, or is -1. */
void connection_send(struct connection *connection, const Gpud__Message *message, int passed_fd);
/* `error` is a negative errno. */
void connection_send_error(struct connection *connection, int error, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* For a peer that broke the protocol: tells it, the log and its session why, and closes. */
void connection_reject(struct connection *connection, int error, const char *format, ...)
    PRINTF_LIKE(3, 4);
