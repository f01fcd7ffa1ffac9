#include "handover.h"

#include "frame.h"
#include "sealed_copy.h"
#include "siblings.h"
#include "threads.h"

#include <poll.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define MEETING_PATIENCE_NS (4 * NS_PER_S)
/* Loading waits for any dlopen that the application has under way. */
#define LOADING_PATIENCE_S 10
/* The slashes make a name that the application will not use, and so find our library under. The
 * process's own directory has no descriptors once its main thread has ended. */
#define LIBRARY_PATH "/proc/thread-self/fd///////////////////"

_Static_assert(sizeof(LIBRARY_PATH) == sizeof(((struct stub_greeting *)0)->path),
               "it must fill it");

static int listen_abstractly(struct handover *handover, struct stub_address *address) {
    /* With no name, the kernel chooses one of five characters. */
    socklen_t size = sizeof(*address);
    address->family = AF_UNIX;
    handover->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (handover->listener < 0 ||
        bind(handover->listener, (struct sockaddr *)address, sizeof(sa_family_t)) < 0 ||
        getsockname(handover->listener, (struct sockaddr *)address, &size) < 0 ||
        listen(handover->listener, SOMAXCONN) < 0)
        return negative_errno();
    return 0;
}

int handover_prepare(struct handover *handover, const struct target *target,
                     struct stub_parameters *parameters, struct failure *failure) {
    char path[PATH_MAX];
    struct failure missing;
    int r = sibling_path(SIBLING_LIBRARY, path, &missing);
    if (r < 0)
        return fail(failure, r, "cannot be given the library: %s", missing.text);
    r = handover->library = sealed_copy(path);
    if (r >= 0 && getrandom(&parameters->secret, sizeof(parameters->secret), 0) < 0)
        r = negative_errno();
    parameters->secret |= 1;

    bool can_take = target_take_descriptor(target, -1) < 0 && errno == EBADF;
    if (r >= 0 && !can_take)
        r = listen_abstractly(handover, &parameters->address);
    return r < 0 ? fail(failure, r, "cannot be given %s: %s", path, strerror(-r)) : 0;
}

int handover_check(const struct target *target, const struct stub_parameters *parameters,
                   struct failure *failure) {
    if (!parameters->address.family || target_shares_namespace(target, "self", "net"))
        return 0;
    return fail(failure, -ENOTSUP,
                "has its own network namespace, and pidfd_getfd cannot reach into it: that needs "
                "Linux 5.6, a live main thread, and in a container CAP_SYS_PTRACE");
}

void handover_close(struct handover *handover) {
    close_fd(&handover->library);
    close_fd(&handover->listener);
}

static int take_from_thread(const struct target *target, uint64_t secret) {
    size_t count;
    AUTO_FREE pid_t *tids = target_threads(target, &count);
    /* The newest come last. */
    for (size_t i = count; i > 0; i--) {
        struct system_call call;
        if (threads_asleep_in(target, tids[i - 1], &call, NULL) && call.number == SYS_ppoll &&
            call.arguments[4] == secret)
            return target_take_descriptor(target, (int)call.arguments[5]);
    }
    return -1;
}

/* The target could offer a socket to some other process, and so pass for that. */
static bool leads_to(int fd, const struct target *target) {
    struct ucred peer;
    socklen_t size = sizeof(peer);
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.pid == target->process.pid && !procfs_has_ended(&target->process);
}

static int explain_silence(const struct target *target, struct failure *failure) {
    char byte;
    if (procfs_has_ended(&target->process))
        return target_fail_ended(failure);
    /* Once its memory is gone, reading gives no error, and no bytes. */
    if (pread(target->memory, &byte, 1, 0) == 0)
        return fail(failure, -ESTALE, "ended, or became another program, just then; try again");
    return 0;
}

int handover_meet(const struct handover *handover, const struct target *target, uint64_t secret,
                  struct failure *failure) {
    int64_t start_ns = monotonic_ns();
    for (int64_t waited_ns = 0; waited_ns < MEETING_PATIENCE_NS;
         waited_ns = monotonic_ns() - start_ns) {
        nap_ns(MIN(100 * NS_PER_US + waited_ns / 4, 20 * NS_PER_MS));
        AUTO_CLOSE int fd = handover->listener < 0 ? take_from_thread(target, secret)
                                                   : accept4(handover->listener, NULL, NULL,
                                                             SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0 && leads_to(fd, target))
            return take_fd(&fd);
        int r = explain_silence(target, failure);
        if (r < 0)
            return r;
    }
    return fail(failure, -ETIMEDOUT,
                "did not start gpud's thread; it may be at its limit of threads or memory");
}

static bool wait_readable(int fd) {
    return poll(&(struct pollfd){fd, POLLIN}, 1, LOADING_PATIENCE_S * 1000) > 0;
}

static int explain_error(const char *text, struct failure *failure) {
    /* The library's own refusal, and not the loader's. */
    if (strncmp(text, "is ", strlen("is ")) == 0)
        return fail(failure, -EALREADY, "%s", text);
    const char *cause =
        strncmp(text, LIBRARY_PATH, strlen("/proc/thread-self")) == 0 && strchr(text, ' ')
            ? strchr(text, ' ') + 1
            : text;
    const char *remedy =
        strstr(text, "GLIBC_")
            ? "; build gpud with GPUD_LIBRARY_SYSROOT, as the manual says under Containers"
        : strstr(text, "No such file") ? "; it needs /proc, and a free descriptor"
                                       : "";
    return fail(failure, -ELIBBAD, "did not take libgpud.so: %s%s", cause, remedy);
}

int handover_complete(const struct handover *handover, const struct target *target, uint64_t secret,
                      int socket_fd, struct failure *failure) {
    struct stub_greeting greeting = {secret, LIBRARY_SONAME, "gpud_attach", LIBRARY_PATH};
    char text[512] = "";
    frame_write(socket_fd, (const uint8_t *)&greeting, sizeof(greeting), handover->library);
    if (!wait_readable(socket_fd))
        return fail(
            failure, -ETIMEDOUT,
            "did not load libgpud.so in %d s; it may be stopped, or loading another library",
            LOADING_PATIENCE_S);

    bool answered = recv(socket_fd, text, 1, MSG_DONTWAIT) == 1;
    if (answered && text[0]) {
        recv(socket_fd, text + 1, sizeof(text) - 2, MSG_DONTWAIT);
        return explain_error(text, failure);
    }
    if (answered && wait_readable(socket_fd))
        return 0;
    int r = explain_silence(target, failure);
    return r < 0 ? r : fail(failure, -EPIPE, "closed gpud's socket; try again");
}
