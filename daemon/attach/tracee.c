#include "tracee.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define STOP_PATIENCE_NS NS_PER_S

/* From Linux 5.13. */
#define GET_RSEQ_CONFIGURATION 0x420f
struct rseq_configuration {
    uint64_t area;
    uint32_t size, signature, flags, padding;
};

static sigset_t child_signal;
static int64_t longest_ns;

void tracee_prepare(void) {
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
}

static bool move_registers(enum __ptrace_request request, const struct tracee *tracee) {
    struct iovec span = {(void *)&tracee->registers, sizeof(tracee->registers)};
    return ptrace(request, tracee->tid, NT_PRSTATUS, &span) == 0 &&
           span.iov_len == sizeof(tracee->registers);
}

bool tracee_store_registers(const struct tracee *tracee) {
    return move_registers(PTRACE_SETREGSET, tracee);
}

/* WNOWAIT, because collecting a stop makes the kernel forget the signal that caused it. */
static int wait_for(pid_t tid, siginfo_t *event, struct failure *failure) {
    int64_t deadline_ns = monotonic_ns() + STOP_PATIENCE_NS;
    for (;;) {
        event->si_pid = 0;
        if (waitid(P_PID, (id_t)tid, event, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) < 0)
            return fail(failure, -EBUSY, "became another program just then; try again");
        if (event->si_pid)
            return 0;
        if (monotonic_ns() > deadline_ns)
            return fail(failure, -ETIMEDOUT,
                        "has a thread that did not stop within a second, as in a hung disk or "
                        "driver call; try again");
        sigtimedwait(&child_signal, NULL, &(struct timespec){.tv_nsec = 10 * NS_PER_MS});
    }
}

int tracee_stop(struct tracee *tracee, pid_t tid, struct failure *failure) {
    if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0)
        return errno == ESRCH ? -EAGAIN : -EPERM;
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    int64_t since_ns = monotonic_ns();
    siginfo_t event;
    int r = wait_for(tid, &event, failure);
    if (r < 0)
        return r;
    if (event.si_code != CLD_TRAPPED) {
        /* Its own parent hears of its end only after us. */
        waitpid(tid, NULL, __WALL);
        return -EAGAIN;
    }

    bool by_signal = event.si_status >> 8 != PTRACE_EVENT_STOP;
    *tracee = (struct tracee){tid, by_signal ? event.si_status : 0, since_ns};
    if (!move_registers(PTRACE_GETREGSET, tracee) ||
        (arch_hide_interruption(&tracee->registers) && !tracee_store_registers(tracee)))
        return -EAGAIN;
    /* Anything but SIGTRAP here means that the whole process is being stopped. */
    return by_signal || (event.si_status & 0xff) != SIGTRAP ? -EAGAIN : 0;
}

void tracee_release(struct tracee *tracee) {
    if (!tracee->tid)
        return;
    longest_ns = MAX(longest_ns, monotonic_ns() - tracee->since_ns);
    /* This fails only if the thread has been killed. */
    if (ptrace(PTRACE_DETACH, tracee->tid, 0, (long)tracee->signal) < 0)
        waitpid(tracee->tid, NULL, __WALL | WNOHANG);
    tracee->tid = 0;
}

int64_t tracee_longest_ns(void) {
    return longest_ns;
}

bool tracee_signal_mask(const struct tracee *tracee, uint64_t *mask) {
    return ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(*mask), mask) == 0;
}

void tracee_set_signal_mask(const struct tracee *tracee, uint64_t mask) {
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(mask), &mask);
}

uint64_t tracee_rseq_area(const struct tracee *tracee) {
    struct rseq_configuration configuration = {0};
    ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tracee->tid, sizeof(configuration),
           &configuration);
    return configuration.area;
}
