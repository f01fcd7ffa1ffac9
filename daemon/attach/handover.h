/* Meets the stub's thread, and gives it the library.
 *
 * The target may share no file and no network with us, so the thread makes a pair of sockets and
 * the helper takes one with pidfd_getfd. Where that call is missing or forbidden, as in Docker
 * without CAP_SYS_PTRACE, the thread connects to an abstract address instead. */
#pragma once

#include "stub.h"
#include "target.h"

struct handover {
    int library;
    int listener; /* -1 for a pair */
};

#define NO_HANDOVER \
    { -1, -1 }
#define AUTO_HANDOVER __attribute__((cleanup(handover_close)))

/* Sets the secret and the address. */
int handover_prepare(struct handover *handover, const struct target *target,
                     struct stub_parameters *parameters, struct failure *failure);
void handover_close(struct handover *handover);
/* Whether the thread could be met. Ask once the target's memory could be opened. */
int handover_check(const struct target *target, const struct stub_parameters *parameters,
                   struct failure *failure);

/* Returns the socket, or a negative errno: -ETIMEDOUT if no thread came. */
int handover_meet(const struct handover *handover, const struct target *target, uint64_t secret,
                  struct failure *failure);
/* Returns once the library's Hello waits to be read from the socket. */
int handover_complete(const struct handover *handover, const struct target *target, uint64_t secret,
                      int socket_fd, struct failure *failure);
