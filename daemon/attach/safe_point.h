/* Whether a stopped thread may start another. That takes the allocator's locks, and glibc's on
 * thread stacks and thread-local storage, so the thread must hold none of them.
 *
 * Its whole stack decides: below the frames that started the thread, there may be only the
 * application's, and at most a call to glibc that is waiting for the outside world. A thread that
 * is always in the allocator or the loader has a safe point too, where that call returns.
 *
 * Unwinding runs the target's own tables, so it is done in a confined child: the judge. */
#pragma once

#include "arch.h"
#include "runtime.h"

enum verdict_kind {
    VERDICT_SAFE,
    VERDICT_SAFE_ON_RETURN,
    VERDICT_IN_RUNTIME,
    VERDICT_IN_SIGNAL_HANDLER,
    VERDICT_UNREADABLE,
    VERDICT_NO_STACK_ROOM,
    VERDICT_LATE,
    VERDICT_COUNT
};

struct verdict {
    enum verdict_kind kind;
    /* For VERDICT_SAFE_ON_RETURN. */
    uint64_t return_slot;
    uint64_t return_address;
};

struct judge {
    pid_t pid; /* 0 if there is none */
    int channel;
    bool owes_verdict;
};

/* The judge knows the target's mappings as they are now. */
int judge_start(struct judge *judge, const struct target *target, const struct runtime *runtime,
                struct failure *failure);
void judge_dismiss(struct judge *judge);
/* Waits until it can take a question. Hold no thread meanwhile. */
bool judge_is_ready(struct judge *judge, int64_t deadline_ns);
/* Takes a few milliseconds at most. After VERDICT_LATE the tables are on their way into memory. */
struct verdict judge_ask(struct judge *judge, const struct registers *registers);

/* Goes on from "its threads were". */
const char *verdict_text(enum verdict_kind kind);
