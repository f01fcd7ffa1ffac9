#include "waits.h"

#include "base.h"

#include <linux/futex.h>
#include <seccomp.h>
#include <sys/socket.h>

#define NO_ARGUMENT (-1)

static const struct wait {
    int number;
    enum wait_kind kind;
    bool only_asleep; /* glibc's malloc reads files too, but never sleeps in that */
    bool loses_time;  /* the kernel keeps no note of the time that has passed */
    bool reads;       /* from the descriptor in its first argument*/
    int flags_argument;
} waits[] = {
#define WAIT(name, kind, ...) \
    { SCMP_SYS(name), WAIT_##kind, .flags_argument = NO_ARGUMENT, __VA_ARGS__ }
    WAIT(poll, OUTSIDE),
    WAIT(ppoll, OUTSIDE),
    WAIT(select, OUTSIDE),
    WAIT(pselect6, OUTSIDE),
    WAIT(wait4, OUTSIDE),
    WAIT(waitid, OUTSIDE),
    WAIT(pause, OUTSIDE),
    WAIT(rt_sigsuspend, OUTSIDE),
    WAIT(accept, OUTSIDE),
    WAIT(accept4, OUTSIDE),
    WAIT(flock, OUTSIDE),
    WAIT(epoll_wait, OUTSIDE, .loses_time = true),
    WAIT(epoll_pwait, OUTSIDE, .loses_time = true),
    WAIT(rt_sigtimedwait, OUTSIDE, .loses_time = true),
    WAIT(read, OUTSIDE, .only_asleep = true, .reads = true),
    WAIT(readv, OUTSIDE, .only_asleep = true, .reads = true),
    WAIT(nanosleep, PLAIN),
    WAIT(clock_nanosleep, PLAIN),
    WAIT(restart_syscall, PLAIN),
    WAIT(sched_yield, PLAIN),
    WAIT(futex, PLAIN, .only_asleep = true),
    {SCMP_SYS(recvfrom), WAIT_OUTSIDE, .reads = true, .flags_argument = 3},
    {SCMP_SYS(recvmsg), WAIT_OUTSIDE, .reads = true, .flags_argument = 2},
    /* epoll_pwait2, which has this number everywhere and is newer than some libseccomps. */
    {441, WAIT_OUTSIDE, .loses_time = true, .flags_argument = NO_ARGUMENT},
};

static const struct wait *find(const struct system_call *call) {
    for (size_t i = 0; i < ARRAY_SIZE(waits) && call->number >= 0; i++)
        if (waits[i].number == call->number)
            return &waits[i];
    return NULL;
}

enum wait_kind wait_kind_of(const struct system_call *call, bool direct) {
    const struct wait *wait = find(call);
    if (!wait || (wait->only_asleep && !call->interrupted))
        return WAIT_NONE;
    if (call->number != SCMP_SYS(futex))
        return wait->kind;

    /* Conditions, semaphores and joins wait on a bit set, or in older glibcs for 0 to change. Locks
     * wait for another value to. */
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    if (operation == FUTEX_WAIT_BITSET)
        return WAIT_OUTSIDE;
    return operation == FUTEX_WAIT && (direct || (uint32_t)call->arguments[2] == 0) ? WAIT_PLAIN
                                                                                    : WAIT_NONE;
}

enum disturbance wait_disturbance(const struct system_call *call) {
    const struct wait *wait = find(call);
    if (!wait || (wait->flags_argument != NO_ARGUMENT &&
                  call->arguments[wait->flags_argument] & MSG_WAITALL))
        return DISTURBS_RESULT;
    return wait->loses_time ? DISTURBS_TIMEOUT : DISTURBS_NOTHING;
}

int wait_read_descriptor(const struct system_call *call) {
    const struct wait *wait = find(call);
    return wait && wait->reads ? (int)call->arguments[0] : -1;
}
