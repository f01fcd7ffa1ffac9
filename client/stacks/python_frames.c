#include "python_frames.h"

#include "interpreter.h"
#include "python_code.h"

#include <stdatomic.h>
#include <xxhash.h>

#define BORROWED_FOR_NS NS_PER_MS

/* Frames from the last one up only mark a call from C. */
enum {
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_INTERPRETER = 3
};

/* Relaxed: neither guards other memory, and what the state leads to is checked. */
static _Atomic uintptr_t main_state;
static _Atomic uint64_t main_calls;

void python_frames_reset(void) {
    main_state = 0;
}

void python_frames_note_main_call(void) {
    uint64_t calls = atomic_load_explicit(&main_calls, memory_order_relaxed);
    atomic_store_explicit(&main_calls, calls + 1, memory_order_relaxed);
}

/* Frames mostly lie side by side, so a page is copied at a time. */
static const uint8_t *copy_of(struct python_walk *walk, uintptr_t address, size_t bytes) {
    uintptr_t page = address & -PEEK_PAGE_BYTES;
    bool straddles = address + bytes - page > PEEK_PAGE_BYTES;
    if (straddles || bytes == sizeof(uintptr_t)) {
        walk->page = 0;
        return peek(address, walk->page_copy, bytes) ? walk->page_copy : NULL;
    }
    if (!page || page != walk->page)
        walk->page = peek(page, walk->page_copy, PEEK_PAGE_BYTES) ? page : 0;
    return walk->page ? walk->page_copy + (address - page) : NULL;
}

INLINE const uint8_t *view(struct python_walk *walk, uintptr_t address, size_t bytes) {
    bool direct = address >= walk->direct_start && address < walk->direct_end &&
                  bytes <= walk->direct_end - address;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return direct ? (const uint8_t *)address : copy_of(walk, address, bytes);
}

INLINE uintptr_t follow(struct python_walk *walk, uintptr_t object, size_t offset) {
    const uint8_t *field = object ? view(walk, object + offset, sizeof(uintptr_t)) : NULL;
    return field ? word_at(field, 0) : 0;
}

static void read_directly(struct python_walk *walk, uintptr_t start, uintptr_t end) {
    walk->direct_start = start;
    walk->direct_end = end;
}

static uintptr_t innermost_frame(struct python_walk *walk, const struct python_layout *layout,
                                 uintptr_t state) {
    uintptr_t current = follow(walk, state, layout->current);
    return layout->c_frame < 0 ? current : follow(walk, current, (size_t)layout->c_frame);
}

/* Fills in all but the keys. Returns false if a frame cannot be read. */
static bool list_frames(struct python_walk *walk, const struct python_layout *layout,
                        uintptr_t at) {
    walk->count = 0;
    walk->page = 0;
    /* Each of a thread's frames may come with one that marks a call from C. */
    for (int steps = 0; at && walk->count < MAX_PYTHON_FRAMES && steps <= 2 * MAX_PYTHON_FRAMES;
         steps++) {
        const uint8_t *frame =
            view(walk, at, MAX(layout->owner + 1U, layout->instruction + sizeof(at)));
        if (!frame)
            return false;
        uint8_t owner = layout->owner ? frame[layout->owner] : 0;
        if (owner < OWNED_BY_INTERPRETER) {
            struct python_frame *listed = &walk->frames[walk->count++];
            /* From 3.14 the low bits of a reference are flags. */
            listed->code = word_at(frame, layout->code) & ~(uintptr_t)3;
            listed->instruction = layout->owner ? word_at(frame, layout->instruction)
                                                : (uintptr_t)int_at(frame, layout->instruction);
            listed->copy = layout->copy ? (uint32_t)int_at(frame, layout->copy) : 0;
            listed->of_generator = owner == OWNED_BY_GENERATOR;
        }
        at = word_at(frame, layout->previous);
    }
    walk->cut = at != 0;
    return true;
}

static bool find_keys(struct python_walk *walk, const struct python_layout *layout, bool direct) {
    for (struct python_frame *frame = walk->frames; frame < walk->frames + walk->count; frame++) {
        uint64_t identity = python_code_identify(layout, frame->code, direct);
        if (!identity)
            return false;
        frame->key = identity * HASH_FACTOR + frame->instruction;
    }
    return true;
}

bool python_frames_own(struct python_walk *walk, const struct unwinder *native, bool is_main) {
    const struct interpreter *python = interpreter_get();
    uintptr_t state = (uintptr_t)python->own_state();
    bool proven = interpreter_is_proven();
    if (is_main && atomic_load_explicit(&main_state, memory_order_relaxed) != state)
        atomic_store_explicit(&main_state, state, memory_order_relaxed);
    walk->borrowed_hash = walk->borrowed_ns = 0;
    /* Each call from C has a frame on the native stack. */
    if (is_main && proven)
        read_directly(walk, 1, UINTPTR_MAX);
    else
        read_directly(walk, native->rsp < native->stack_start ? UINTPTR_MAX : native->rsp,
                      native->stack_end);
    uintptr_t innermost = innermost_frame(walk, python->layout, state);
    /* In 3.10 frames are objects, which an ending interpreter leaves. */
    if (!python->layout->owner && proven && python->is_running())
        read_directly(walk, 1, UINTPTR_MAX);
    if (list_frames(walk, python->layout, innermost) &&
        find_keys(walk, python->layout, proven && python->is_running()))
        return walk->count > 0;
    interpreter_doubt();
    return false;
}

bool python_frames_borrow(struct python_walk *walk, int64_t now_ns) {
    const struct interpreter *python = interpreter_get();
    uintptr_t state = atomic_load_explicit(&main_state, memory_order_relaxed);
    uint64_t calls = atomic_load_explicit(&main_calls, memory_order_relaxed);
    if (!python || !state || !peek_is_atomic())
        return false;
    if (calls == walk->borrowed_calls && now_ns - walk->borrowed_ns < BORROWED_FOR_NS)
        return walk->borrowed_hash != 0;
    walk->borrowed_calls = calls;
    walk->borrowed_ns = now_ns;
    read_directly(walk, 0, 0);

    /* The main thread may be running, and then these can be anything. */
    uint64_t hash = 0;
    if (list_frames(walk, python->layout, innermost_frame(walk, python->layout, state)))
        for (size_t i = 0; i < walk->count; i++)
            hash = XXH3_64bits_withSeed(&walk->frames[i], offsetof(struct python_frame, key), hash);
    if (hash && hash != walk->borrowed_hash && !find_keys(walk, python->layout, false))
        hash = 0;
    walk->borrowed_hash = hash;
    return hash != 0;
}
