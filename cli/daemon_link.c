#include "daemon_link.h"

#include <assert.h>
#include <string.h>
#include <sys/socket.h>

#define GREETING_S 5

/* A failure shows when the reply is read. A daemon that has hung up may have said why first. */
void daemon_link_send(struct daemon_link *link, const Gpud__Message *request) {
    if (frame_send(link->fd, request, -1, monotonic_ns() + GREETING_S * NS_PER_S) < 0)
        shutdown(link->fd, SHUT_WR);
}

int daemon_link_receive(struct daemon_link *link, int limit_s, Gpud__Message__BodyCase expected,
                        Gpud__Message **reply, int *passed_fd, struct failure *failure) {
    free_message(reply);
    int r = frame_receive(&link->reader, link->fd, monotonic_ns() + limit_s * NS_PER_S, reply,
                          passed_fd);
    if (r == -ETIMEDOUT)
        return fail(failure, r, "the daemon did not answer in %d s; it may be suspended", limit_s);
    if (r == -EPIPE || r == -ENODATA || r == -ECONNRESET)
        return fail(failure, -EPIPE, "the daemon went away; see its log");
    if (r < 0)
        return fail(failure, r, "cannot talk to the daemon: %s", strerror(-r));

    assert(*reply);
    if ((*reply)->body_case == expected)
        return 0;
    if ((*reply)->body_case != GPUD__MESSAGE__BODY_ERROR)
        return fail(failure, -EBADMSG,
                    "the daemon's answer makes no sense; is it a gpud profiler?");
    const Gpud__Error *error = (*reply)->error;
    return fail(failure, error->code > 0 ? -error->code : -EIO, "%s", error->text);
}

int daemon_link_open(struct daemon_link *link, const char *socket_path, struct failure *failure) {
    struct endpoint endpoint;
    endpoint_resolve(&endpoint, socket_path);
    daemon_link_close(link);
    int fd = endpoint_connect(&endpoint, GREETING_S * NS_PER_S);

    const char *second = endpoint.count > 1 ? endpoint.paths[1] : "";
    if (fd == -ENOENT || fd == -ECONNREFUSED || fd == -ENOTDIR)
        return fail(
            failure, -ENOENT,
            "no daemon is listening on %s%s%s; start gpud, or name its socket with --socket",
            endpoint.paths[0], *second ? " or " : "", second);
    if (fd < 0)
        return fail(failure, fd, "cannot connect to %s%s%s: %s", endpoint.paths[0],
                    *second ? " or " : "", second,
                    fd == -EPERM ? "another user listens there; to trust it, name it with --socket"
                                 : strerror(-fd));
    link->fd = fd;

    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.inner_pid = (uint32_t)getpid();
    AUTO_MESSAGE Gpud__Message *welcome = NULL;
    daemon_link_send(link, MESSAGE(HELLO, hello, &hello));
    int r =
        daemon_link_receive(link, GREETING_S, GPUD__MESSAGE__BODY_WELCOME, &welcome, NULL, failure);
    link->shares_pids = r == 0 && welcome && welcome->welcome->pid == hello.inner_pid;
    return r;
}

void daemon_link_close(struct daemon_link *link) {
    close_fd(&link->fd);
    link->reader.max_bytes = FRAME_REPLY_MAX_BYTES;
    frame_reader_reset(&link->reader);
}

int daemon_link_call(struct daemon_link *link, const Gpud__Message *request,
                     Gpud__Message__BodyCase expected, Gpud__Message **reply, int *passed_fd,
                     struct failure *failure) {
    daemon_link_send(link, request);
    return daemon_link_receive(link, DAEMON_REPLY_S, expected, reply, passed_fd, failure);
}

int daemon_ask(const char *socket_path, const Gpud__Message *request,
               Gpud__Message__BodyCase expected, Gpud__Message **reply, struct failure *failure) {
    AUTO_UNLINK struct daemon_link link = NO_DAEMON_LINK;
    int r = daemon_link_open(&link, socket_path, failure);
    return r < 0 ? r : daemon_link_call(&link, request, expected, reply, NULL, failure);
}
