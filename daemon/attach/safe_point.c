#include "safe_point.h"

#include "sandbox.h"
#include "unwind.h"
#include "waits.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MAX_FRAMES 1024
#define VERDICT_PATIENCE_MS 8
/* The stub's 3 KiB, and pthread_create with whatever wraps it and binds its symbols. */
#define STACK_ROOM_BYTES (24 << 10)

struct stack {
    const struct target *target;
    const struct runtime *runtime;
    struct frame frames[MAX_FRAMES];
    size_t count;
};

static enum code_kind kind_of(const struct stack *stack, size_t frame) {
    return runtime_kind_at(stack->runtime, stack->frames[frame].function);
}

/* Takes off `_start` and glibc's one or two frames above main or a thread's function. More of them
 * mean that the thread is ending, and fewer that this is a coroutine's stack of unknown size. */
static bool drop_start_frames(struct stack *stack) {
    size_t count = stack->count;
    bool main_thread = kind_of(stack, count - 1) != CODE_GLIBC;
    count -= main_thread;
    size_t of_glibc = 0;
    while (of_glibc < count && kind_of(stack, count - 1 - of_glibc) == CODE_GLIBC)
        of_glibc++;
    stack->count = count - of_glibc;
    return stack->count && (of_glibc == 2 || (of_glibc == 1 && main_thread));
}

static bool is_in_signal_handler(const struct stack *stack) {
    uint8_t code[SIGNAL_RETURN_BYTES];
    for (size_t i = 1; i < stack->count; i++)
        if (target_read(stack->target, stack->frames[i].pc, code, sizeof(code)) &&
            arch_is_signal_return(code))
            return true;
    return false;
}

static bool has_room(const struct target *target, uint64_t sp) {
    static uint8_t below[STACK_ROOM_BYTES];
    const struct mapping *mapping = target_mapping_at(target, sp);
    if (mapping && strcmp(mapping->path, "[stack]") == 0)
        return mapping->end - sp + sizeof(below) <= target->stack_limit_bytes;
    /* Reading finds the guard pages that are no mapping of their own. */
    return mapping && sp - mapping->start >= sizeof(below) &&
           target_read(target, sp - sizeof(below), below, sizeof(below));
}

static bool is_waiting_safely(const struct stack *stack, const struct registers *registers) {
    size_t frame = 0;
    while (frame < stack->count && kind_of(stack, frame) == CODE_GLIBC)
        frame++;
    struct system_call call = arch_system_call(registers);
    bool direct = !frame || stack->frames[0].function == stack->runtime->functions.syscall;
    enum wait_kind wait = wait_kind_of(&call, direct);
    for (; frame < stack->count; frame++)
        if (kind_of(stack, frame) != CODE_APPLICATION &&
            (kind_of(stack, frame) != CODE_ALLOCATOR || wait != WAIT_OUTSIDE))
            return false;
    return wait != WAIT_NONE;
}

static struct verdict decide(struct stack *stack, const struct registers *registers) {
    stack->count = unwind_stack(registers, stack->frames, MAX_FRAMES);
    if (!stack->count)
        return (struct verdict){VERDICT_UNREADABLE};
    if (is_in_signal_handler(stack))
        return (struct verdict){VERDICT_IN_SIGNAL_HANDLER};
    if (!drop_start_frames(stack))
        return (struct verdict){VERDICT_IN_RUNTIME};
    if (!has_room(stack->target, arch_sp(registers)))
        return (struct verdict){VERDICT_NO_STACK_ROOM};

    size_t caller = stack->count; /* the first of the frames that are all the application's */
    while (caller > 0 && kind_of(stack, caller - 1) == CODE_APPLICATION)
        caller--;
    if (caller == 0 || is_waiting_safely(stack, registers))
        return (struct verdict){VERDICT_SAFE};
    /* Not while that function is the innermost: dlopen begins by reading its return address. */
    if (caller > 1 && caller < stack->count &&
        runtime_always_returns(stack->runtime, stack->frames[caller - 1].function))
        return (struct verdict){VERDICT_SAFE_ON_RETURN, arch_return_slot(stack->frames[caller].sp),
                                stack->frames[caller].pc};
    return (struct verdict){VERDICT_IN_RUNTIME};
}

static _Noreturn void serve(int channel, const struct target *target,
                            const struct runtime *runtime) {
    static struct stack stack;
    stack.target = target;
    stack.runtime = runtime;
    close(STDIN_FILENO);
    /* In a container, root may have no way to become nobody. The filter is what confines. */
    bool prepared = unwind_prepare(target);
    sandbox_drop_root();
    if (!prepared || sandbox_enter() < 0)
        _exit(EXIT_FAILURE);

    /* The first verdict only says that the judge is ready. */
    struct registers registers;
    struct verdict verdict = {VERDICT_LATE};
    struct msghdr message = {.msg_iov = &(struct iovec){&verdict, sizeof(verdict)},
                             .msg_iovlen = 1};
    while (sendmsg(channel, &message, MSG_NOSIGNAL) > 0 &&
           read(channel, &registers, sizeof(registers)) == (ssize_t)sizeof(registers))
        verdict = decide(&stack, &registers);
    _exit(EXIT_SUCCESS);
}

int judge_start(struct judge *judge, const struct target *target, const struct runtime *runtime,
                struct failure *failure) {
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid == 0) {
        close(ends[0]);
        serve(ends[1], target, runtime);
    }
    int r = pid < 0 ? fail(failure, -ENOMEM, "was not looked at: the helper cannot fork: %m") : 0;
    close_fd(&ends[1]);
    if (r < 0)
        close_fd(&ends[0]);
    else
        *judge = (struct judge){pid, ends[0], .owes_verdict = true};
    return r;
}

void judge_dismiss(struct judge *judge) {
    if (!judge->pid)
        return;
    close(judge->channel);
    if (kill(judge->pid, SIGKILL) == 0)
        waitpid(judge->pid, NULL, 0);
    judge->pid = 0;
}

static struct verdict hear(struct judge *judge, int wait_ms) {
    struct verdict verdict = {VERDICT_LATE};
    if (poll(&(struct pollfd){judge->channel, POLLIN}, 1, wait_ms) <= 0)
        return verdict;
    if (read(judge->channel, &verdict, sizeof(verdict)) != (ssize_t)sizeof(verdict) ||
        (unsigned)verdict.kind >= VERDICT_COUNT)
        return (struct verdict){VERDICT_UNREADABLE};
    judge->owes_verdict = false;
    return verdict;
}

bool judge_is_ready(struct judge *judge, int64_t deadline_ns) {
    if (judge->owes_verdict)
        hear(judge, (int)MAX((deadline_ns - monotonic_ns()) / NS_PER_MS, 0));
    return !judge->owes_verdict;
}

struct verdict judge_ask(struct judge *judge, const struct registers *registers) {
    judge->owes_verdict = true;
    send(judge->channel, registers, sizeof(*registers), MSG_NOSIGNAL | MSG_DONTWAIT);
    return hear(judge, VERDICT_PATIENCE_MS);
}

const char *verdict_text(enum verdict_kind kind) {
    switch (kind) {
    case VERDICT_IN_SIGNAL_HANDLER:
        return "in a signal handler";
    case VERDICT_UNREADABLE:
        return "in code without unwind tables";
    case VERDICT_NO_STACK_ROOM:
        return "short of stack";
    case VERDICT_LATE:
        return "not unwound in time, as on an overloaded node";
    default:
        return "inside the C library, the allocator or the loader";
    }
}
