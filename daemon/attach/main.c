/* gpud-attach: see helper.h. */
#include "borrow.h"
#include "endpoint.h"
#include "environment.h"
#include "examine.h"
#include "frame.h"
#include "handover.h"
#include "helper.h"
#include "permission.h"
#include "proc_match.h"

#include <signal.h>
#include <string.h>

#define EXCHANGE_NS (5 * NS_PER_S)

/* NULL if it was started without it. */
static char *variable_of(const Gpud__AttachJob *job, const char *name) {
    AUTO_FCLOSE FILE *file = proc_open(job->pid, "environ");
    AUTO_FREE char *entry = NULL;
    size_t size = 0;
    while (file && getdelim(&entry, &size, '\0', file) > 0)
        if (strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=')
            return strdup(entry + strlen(name) + 1);
    return NULL;
}

/* Returns why watch must leave it alone, or NULL. One that cannot be read fails later. */
static const char *exemption(const struct target *target, const Gpud__AttachJob *job) {
    AUTO_FREE char *watch = variable_of(job, ENV_WATCH);
    AUTO_FREE char *socket = variable_of(job, ENV_SOCKET);
    AUTO_FREE char *session = variable_of(job, ENV_SESSION);
    AUTO_FREE char *maps = target_file(target, target->process.pid, "maps", NULL);
    if (environment_is_off(watch))
        return "has " ENV_WATCH "=off";
    if (!maps || !*maps)
        return NULL;
    if ((socket || session) && strstr(maps, "/libgpud.so"))
        return "has the library, and a daemon of its own choice";
    /* NVML's PID may name another process in our namespace. */
    return strstr(maps, "/libcuda.so") ? NULL : "does not use CUDA";
}

/* Returns the daemon's end of the target's connection, or a negative errno; or 0 for `examine`. */
static int attach(struct target *target, const Gpud__AttachJob *job, Gpud__AttachResult *result,
                  struct failure *failure) {
    AUTO_HANDOVER struct handover handover = NO_HANDOVER;
    struct loan loan = {0};
    struct stub_parameters *parameters = &loan.planting.parameters;
    const char *exempt = job->for_watch ? exemption(target, job) : NULL;
    if (exempt)
        return fail(failure, -ECANCELED, "%s", exempt);
    int r = handover_prepare(&handover, target, parameters, failure);
    if (r == 0)
        r = borrow_thread(target, job, &loan, failure);
    if (r < 0 || job->examine)
        return r;

    AUTO_CLOSE int fd = handover_meet(&handover, target, parameters->secret, failure);
    if (fd == -ETIMEDOUT && borrow_call_off(target, &loan))
        return fail(
            failure, -EAGAIN,
            "came to no safe point: it stayed inside the loader or the allocator; try again");
    if (fd < 0)
        return fd;
    /* By the time that the new thread is seen, the borrowed one has only its registers to restore.
     */
    result->tid = (uint32_t)loan.tid;
    result->held_us =
        (uint32_t)(MAX(tracee_longest_ns(), monotonic_ns() - loan.since_ns) / NS_PER_US);
    r = handover_complete(&handover, target, parameters->secret, fd, failure);
    return r < 0 ? r : take_fd(&fd);
}

static void serve(const Gpud__AttachJob *job, int pidfd) {
    struct failure failure = {""};
    struct failure unused;
    struct target target;
    Gpud__AttachResult result = GPUD__ATTACH_RESULT__INIT;
    int r = target_open(&target, (struct process_ref){(pid_t)job->pid, pidfd}, &failure);
    if (r == 0)
        r = attach(&target, job, &result, &failure);
    if (job->examine && target.maps_text &&
        permission_check(&target, target.live_tid, job, &unused) == 0)
        result.examination = examine(&target, job);

    result.code = r < 0 ? -r : 0;
    result.text = r < 0 ? failure.text : "";
    frame_send(STDIN_FILENO, MESSAGE(ATTACH_RESULT, attach_result, &result), r > 0 ? r : -1,
               monotonic_ns() + EXCHANGE_NS);
    target_close(&target);
}

int main(void) {
    signal(SIGALRM, SIG_DFL);
    alarm(ATTACH_HELPER_LIMIT_S);
    tracee_prepare();

    struct frame_reader reader;
    frame_reader_init(&reader, FRAME_REQUEST_MAX_BYTES);
    Gpud__Message *message = NULL;
    int pidfd = -1;
    if (frame_receive(&reader, STDIN_FILENO, monotonic_ns() + EXCHANGE_NS, &message, &pidfd) < 0 ||
        message->body_case != GPUD__MESSAGE__BODY_ATTACH_JOB || pidfd < 0) {
        fputs("gpud-attach is run by gpud; use gpuctl start\n", stderr);
        _exit(EXIT_FAILURE);
    }
    serve(message->attach_job, pidfd);
    /* Not return: the leak checker of a sanitized build is a tracer itself, and would be slow. */
    _exit(EXIT_SUCCESS);
}
