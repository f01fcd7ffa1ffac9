#include "listener.h"

#include "connection.h"
#include "log.h"
#include "session.h"

#include <fcntl.h>

#define ACCEPTS_PER_TURN 64
#define PAUSE_MS 200

static struct daemon *owner;
static int listen_fd = -1;
static uv_poll_t poller;
static uv_timer_t pause_timer;
static long queue_places;
static long accepted_in_a_row;
static int64_t empty_at_ns;

static void on_readable(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *timer) {
    uv_poll_start(&poller, UV_READABLE, on_readable);
}

/* The kernel does not tell of connections that it turned away. But if the queue was ever full, that
 * many are accepted before it is next seen empty. */
static void count_accepted(void) {
    if (++accepted_in_a_row % queue_places == 0)
        sessions_on_refused_peer(
            ANY_USER, empty_at_ns,
            "so many were connecting that the daemon's queue may have been full");
}

static void accept_some(int most) {
    for (int i = 0; i < most && listen_fd >= 0; i++) {
        int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            count_accepted();
            connection_open(owner, fd);
        } else if (errno == EAGAIN) {
            accepted_in_a_row = 0;
            empty_at_ns = monotonic_ns();
            return;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            /* Out of descriptors, most likely. The socket stays readable, so do not spin on it. */
            log_error("cannot accept a connection: %m");
            uv_poll_stop(&poller);
            uv_timer_start(&pause_timer, on_pause_over, PAUSE_MS, 0);
            return;
        }
    }
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    accept_some(ACCEPTS_PER_TURN);
}

void listener_start(struct daemon *daemon, int fd) {
    owner = daemon;
    listen_fd = fd;
    char text[32];
    read_small_file("/proc/sys/net/core/somaxconn", text, sizeof(text));
    long most = strtol(text, NULL, 10);
    queue_places = most > 0 ? MIN(most, SOMAXCONN) : SOMAXCONN;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    uv_timer_init(daemon->loop, &pause_timer);
    int r = uv_poll_init(daemon->loop, &poller, fd);
    if (r < 0) {
        log_error("descriptor %d is not a listening socket: %s", fd, uv_strerror(r));
        exit(EXIT_FAILURE);
    }
    uv_poll_start(&poller, UV_READABLE, on_readable);
}

void listener_catch_up(void) {
    accept_some(SOMAXCONN);
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link)
        if (!connection->member && (!connection->greeted || connection->traceable))
            connection_read(connection, NO_DEADLINE);
}

void listener_stop(void) {
    listener_catch_up();
    uv_poll_stop(&poller);
    uv_timer_stop(&pause_timer);
    listen_fd = -1;
}
