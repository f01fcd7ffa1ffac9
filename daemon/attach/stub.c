/* This runs in the target, at any address: see stub.h. It may use no data, no string and no
 * function but through its parameters, and is compiled so that the compiler adds none. */
#include "stub.h"

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#define IN_STUB __attribute__((section(STUB_SECTION)))
#define SIGNAL_SET_BYTES sizeof(uint64_t)

/* Returns the library's descriptor, or -1. */
IN_STUB static int receive(const struct stub_parameters *p, int fd,
                           struct stub_greeting *greeting) {
    struct {
        _Alignas(struct cmsghdr) char header[CMSG_LEN(0)];
        int fd;
    } control;
    control.fd = -1;
    greeting->secret = 0;
    struct iovec part = {greeting, sizeof(*greeting)};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    p->syscall(SYS_recvmsg, fd, &message, MSG_CMSG_CLOEXEC);
    return control.fd;
}

/* Returns whether the library has taken over the socket. */
IN_STUB static bool load(const struct stub_parameters *p, struct stub_greeting *greeting,
                         unsigned library_fd, int fd) {
    char *digit = greeting->path + sizeof(greeting->path) - 1;
    do
        *--digit = (char)('0' + library_fd % 10);
    while (library_fd /= 10);

    void *library = p->dlopen(greeting->soname, RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        library = p->dlopen(greeting->path, RTLD_NOW);
    void (*enter)(int) = library ? p->dlsym(library, greeting->entry) : NULL;
    if (enter) {
        enter(fd);
        return true;
    }
    const char *error = p->dlerror();
    size_t length = 0;
    while (error && error[length])
        length++;
    p->syscall(SYS_sendto, fd, error, length, MSG_NOSIGNAL, NULL, 0L);
    return false;
}

IN_STUB static void *run_thread(void *parameters) {
    const struct stub_parameters *p = parameters;
    const long type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int ends[2] = {-1, -1};
    if (p->address.family) {
        ends[0] = (int)p->syscall(SYS_socket, AF_UNIX, type, 0);
        p->syscall(SYS_connect, ends[0], &p->address, sizeof(p->address));
    } else {
        p->syscall(SYS_socketpair, AF_UNIX, type, 0, ends);
    }

    struct pollfd watched = {ends[0], POLLIN};
    struct timespec patience = {STUB_PATIENCE_S};
    p->syscall(SYS_ppoll, &watched, 1L, &patience, NULL, p->secret, (long)ends[1]);
    p->syscall(SYS_close, ends[1]);

    struct stub_greeting greeting;
    int library_fd = receive(p, ends[0], &greeting);
    if (greeting.secret != p->secret || !load(p, &greeting, (unsigned)library_fd, ends[0]))
        p->syscall(SYS_close, ends[0]);
    p->syscall(SYS_close, library_fd);
    return NULL;
}

/* A signal that we kept from the thread must still end the call that it was in. */
IN_STUB static bool is_interrupted(const struct stub_parameters *p,
                                   const struct stub_record *record) {
    uint64_t pending = 0;
    p->syscall(SYS_rt_sigpending, &pending, SIGNAL_SET_BYTES);
    pending &= ~record->signal_mask;
    for (int number = 1; pending; number++, pending >>= 1) {
        struct {
            uint64_t handler, flags, restorer, mask;
        } action;
        if (pending & 1 &&
            p->syscall(SYS_rt_sigaction, number, NULL, &action, SIGNAL_SET_BYTES) == 0 &&
            action.handler > (uint64_t)SIG_IGN &&
            (record->resumption == RESUME_CALL_UNLESS_HANDLED || !(action.flags & SA_RESTART)))
            return true;
    }
    return false;
}

IN_STUB bool stub_divert(const struct stub_parameters *p, struct stub_record *record) {
    uint64_t blocked = STUB_BLOCKED_SIGNALS;
    p->syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked,
               record->resumption == RESUME_RETURN ? &record->signal_mask : NULL, SIGNAL_SET_BYTES);
    int *error = p->errno_location();
    int saved_error = *error;

    uint64_t thread;
    if (p->pthread_create(&thread, NULL, run_thread, p) == 0)
        p->pthread_detach(thread);

    bool interrupted = record->resumption > RESUME_CODE && is_interrupted(p, record);
    *error = saved_error;
    p->syscall(SYS_rt_sigprocmask, SIG_SETMASK, &record->signal_mask, NULL, SIGNAL_SET_BYTES);
    return interrupted;
}
