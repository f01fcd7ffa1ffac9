/* gpuctl's connection to a daemon: one request at a time, each with a time limit. */
#pragma once

#include "database.h"
#include "endpoint.h"

struct daemon_link {
    int fd;
    struct frame_reader reader;
    bool shares_pids; /* the daemon is in our PID namespace */
};

#define NO_DAEMON_LINK \
    { .fd = -1, .reader.passed_fd = -1 }
#define AUTO_UNLINK __attribute__((cleanup(daemon_link_close)))

/* `socket_path` may be NULL for the usual places. -ENOENT means that no daemon is there. */
int daemon_link_open(struct daemon_link *link, const char *socket_path, struct failure *failure);
void daemon_link_close(struct daemon_link *link);

/* Returns 0 with a reply of the expected kind, and its descriptor unless `passed_fd` is NULL. The
 * daemon's refusal comes back as its errno and text; -EPIPE means that the daemon went away. */
int daemon_link_call(struct daemon_link *link, const Gpud__Message *request,
                     Gpud__Message__BodyCase expected, Gpud__Message **reply, int *passed_fd,
                     struct failure *failure);

#define DAEMON_REPLY_S 300

/* The two halves of a call. After -ETIMEDOUT the second can be repeated. */
void daemon_link_send(struct daemon_link *link, const Gpud__Message *request);
int daemon_link_receive(struct daemon_link *link, int limit_s, Gpud__Message__BodyCase expected,
                        Gpud__Message **reply, int *passed_fd, struct failure *failure);

/* Connects, makes one call and disconnects. */
int daemon_ask(const char *socket_path, const Gpud__Message *request,
               Gpud__Message__BodyCase expected, Gpud__Message **reply, struct failure *failure);
