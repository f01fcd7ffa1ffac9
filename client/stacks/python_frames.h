/* Follows a thread's Python frames without the GIL.
 *
 * A thread that is in a CUDA call cannot change its own frames, and they keep their code alive. But
 * an interpreter that is ending frees its other threads' states and stacks of frames, so those are
 * copied, and only the main thread reads its own directly. */
#pragma once

#include "peek.h"
#include "unwinder.h"

#define MAX_PYTHON_FRAMES 256

struct python_frame {
    uintptr_t code;
    uintptr_t instruction;
    uint64_t key; /* tells it from any other instruction, even after its code is freed */
    uint32_t copy;
    bool of_generator;
};

/* One thread's, for one session. It starts zeroed. */
struct python_walk {
    size_t count;
    bool cut;
    struct python_frame frames[MAX_PYTHON_FRAMES];

    /* When the frames are the main thread's: what they were like, and when. */
    uint64_t borrowed_hash;
    uint64_t borrowed_calls;
    int64_t borrowed_ns;

    uintptr_t direct_start; /* what lies between these two is read directly */
    uintptr_t direct_end;
    uintptr_t page;
    uint8_t page_copy[PEEK_PAGE_BYTES];
};

/* For the start of a session, when no thread is taking a stack. */
void python_frames_reset(void);
/* For each CUDA call of the main thread. */
void python_frames_note_main_call(void);

/* Both return whether there are any frames. The first is for a thread whose native stack is in the
 * interpreter. The second gives the main thread's, as they were at most a millisecond ago. */
bool python_frames_own(struct python_walk *walk, const struct unwinder *native, bool is_main);
bool python_frames_borrow(struct python_walk *walk, int64_t now_ns);
