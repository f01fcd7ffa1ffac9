#include "stacks.h"

#include "module_list.h"
#include "python_code.h"
#include "unwinder.h"

#define SENT_SLOTS 16384
#define SENT_WAYS 4
#define MAX_FRAMES (MAX_NATIVE_FRAMES + MAX_PYTHON_FRAMES + 2)
#define CUT_KEY 1
/* The number of a place that is left out of its stacks. */
#define NOT_SHOWN UINT32_MAX

/* One thread's state, in one block. */
struct stacker {
    uint32_t generation;
    uint32_t calls_to_skip;
    uint64_t random;

    /* The stack in hand. */
    bool native_cut;
    bool borrowed;
    size_t python_count;
    struct unwinder native;
    struct python_walk python;

    /* Stacks and places by their keys. The ones that are crowded out get new numbers. */
    struct sent {
        uint64_t key;
        uint32_t number;
    } sent[SENT_SLOTS];
    uint32_t reopenings; /* what was sent before one may lack its names */

    size_t depth;
    uint32_t places[MAX_FRAMES];
    struct python_place described;
};

_Atomic uint32_t stacks_interval;
static _Atomic uint32_t last_number;

void stacks_begin(uint32_t interval) {
    if (!interval)
        return;
    if (recorder_has_straggler()) {
        recorder_diagnose(SEVERITY_WARNING,
                          "the process has no call stacks: one of its threads is still held up in "
                          "the last session, as by a debugger");
    } else {
        last_number = 0;
        peek_open();
        interpreter_forget();
        python_frames_reset();
        module_list_reset();
        /* Release: a thread that sees the interval sees all of the above. */
        stacks_interval = MIN(interval, INT32_MAX);
    }
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (recorder)
        recorder_write(recorder, &(union record){.stacking = {RECORD_STACKING, interval}});
}

void stacks_tick(void) {
    if (!stacks_interval)
        return;
    module_list_tick();
    interpreter_report();
}

void stacks_end(void) {
    stacks_interval = 0;
    peek_close();
}

INLINE uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * HASH_FACTOR;
    return hash ^ hash >> 32;
}

INLINE struct sent *slots_of(struct stacker *stacker, uint64_t key) {
    return &stacker->sent[mix(0, key) % (SENT_SLOTS / SENT_WAYS) * SENT_WAYS];
}

INLINE uint32_t recall(struct stacker *stacker, uint64_t key) {
    const struct sent *slots = slots_of(stacker, key);
    for (size_t i = 0; i < SENT_WAYS; i++)
        if (slots[i].key == key)
            return slots[i].number;
    return 0;
}

static uint32_t remember(struct stacker *stacker, uint64_t key, uint32_t number) {
    struct sent *slots = slots_of(stacker, key);
    memmove(slots + 1, slots, (SENT_WAYS - 1) * sizeof(*slots));
    *slots = (struct sent){key, number};
    return number;
}

INLINE uint64_t key_of(const struct native_frame *frame) {
    return (uint64_t)frame->module << 48 | frame->address;
}

/* These return the place's number, or 0 if it is lost. */
static uint32_t send_place(struct recorder *recorder, struct record_place place,
                           const struct text *function, const struct text *file) {
    place.type = RECORD_PLACE;
    place.place = ++last_number;
    place.function = recorder_name(recorder, NAME_MAIN, function);
    place.file = recorder_name(recorder, NAME_PAYLOAD, file);
    return recorder_write(recorder, &(union record){.place = place}) ? place.place : 0;
}

static uint32_t send_cut(struct recorder *recorder, struct stacker *stacker, size_t unused) {
    return send_place(recorder, (struct record_place){.kind = PLACE_CUT}, NULL, NULL);
}

static uint32_t send_native(struct recorder *recorder, struct stacker *stacker, size_t index) {
    const struct native_frame *frame = &stacker->native.frames[index];
    const struct module *module = frame->module ? module_list_want(frame->module) : NULL;
    struct text path = text_of(module ? module->path : NULL);
    struct record_place place = {.kind = PLACE_NATIVE,
                                 .module = frame->module,
                                 .address =
                                     frame->address - 1 - (module ? module->object.dlpi_addr : 0)};
    return send_place(recorder, place, NULL, &path);
}

static uint32_t send_python(struct recorder *recorder, struct stacker *stacker, size_t index) {
    struct python_place *place = &stacker->described;
    if (!python_code_describe(interpreter_get()->layout, &stacker->python.frames[index], place))
        return NOT_SHOWN;
    return send_place(recorder, (struct record_place){.kind = PLACE_PYTHON, .line = place->line},
                      &place->function, &place->file);
}

static bool add_place(struct recorder *recorder, struct stacker *stacker, uint64_t key,
                      size_t index, uint32_t (*send)(struct recorder *, struct stacker *, size_t)) {
    uint32_t number = recall(stacker, key);
    if (!number && (number = send(recorder, stacker, index)))
        remember(stacker, key, number);
    if (number != NOT_SHOWN)
        stacker->places[stacker->depth++] = number;
    return number != 0;
}

COLD static uint32_t send_stack(struct recorder *recorder, struct stacker *stacker, uint64_t key) {
    BORROW_THREAD();
    bool whole = true;
    stacker->depth = 0;
    for (size_t i = 0; i < stacker->native.count && whole; i++)
        whole = add_place(recorder, stacker, key_of(&stacker->native.frames[i]), i, send_native);
    if (stacker->native_cut && whole)
        whole = add_place(recorder, stacker, CUT_KEY, 0, send_cut);
    uint16_t own_depth = stacker->borrowed ? (uint16_t)stacker->depth : MAX_FRAMES;
    for (size_t i = 0; i < stacker->python_count && whole; i++)
        whole = add_place(recorder, stacker, stacker->python.frames[i].key, i, send_python);
    if (stacker->python_count && stacker->python.cut && whole)
        whole = add_place(recorder, stacker, CUT_KEY, 0, send_cut);

    uint32_t number = ++last_number;
    for (size_t at = 0; at < stacker->depth && whole; at += FRAMES_PER_RECORD) {
        uint8_t count = (uint8_t)MIN(stacker->depth - at, FRAMES_PER_RECORD);
        union record record = {.frames = {RECORD_FRAMES, count, (uint16_t)at, own_depth, number}};
        memcpy(record.frames.places, stacker->places + at, count * sizeof(*stacker->places));
        whole = recorder_write(recorder, &record);
    }
    return whole && stacker->depth ? remember(stacker, key, number) : 0;
}

/* For a stack that was cut before it showed whether it is in the interpreter. */
COLD static bool has_interpreter(void) {
    const struct interpreter *python = interpreter_get();
    const struct module *module = python ? module_list_find((uintptr_t)python->own_state) : NULL;
    return module && module->role == ROLE_INTERPRETER;
}

__attribute__((noinline)) static uint32_t take(struct recorder *recorder, struct stacker *stacker) {
    int saved_errno = errno;
    if (stacker->reopenings != peek_reopenings) {
        stacker->reopenings = peek_reopenings;
        memset(stacker->sent, 0, sizeof(stacker->sent));
    }
    bool is_main = recorder_is_main_thread(recorder);
    enum walk_end end = unwinder_walk(&stacker->native);
    bool has_own = (end == WALK_AT_INTERPRETER || (end == WALK_CUT && has_interpreter())) &&
                   python_frames_own(&stacker->python, &stacker->native, is_main);
    if (end == WALK_AT_INTERPRETER && !has_own)
        end = unwinder_go_on(&stacker->native);
    stacker->native_cut = end == WALK_CUT;
    stacker->borrowed = end == WALK_WHOLE && !is_main &&
                        python_frames_borrow(&stacker->python, recorder_now(recorder));
    stacker->python_count = has_own || stacker->borrowed ? stacker->python.count : 0;
    errno = saved_errno;

    uint64_t key = mix(end, stacker->borrowed ? UINT32_MAX : 0);
    for (size_t i = 0; i < stacker->native.count; i++)
        key = mix(key + 1, key_of(&stacker->native.frames[i]));
    for (size_t i = 0; i < stacker->python_count; i++)
        key = mix(key + 1, stacker->python.frames[i].key);
    uint32_t number = recall(stacker, key);
    return number ? number : send_stack(recorder, stacker, key);
}

/* At random, since a fixed period would meet the same few launches of each step. */
static uint32_t draw(struct stacker *stacker, uint32_t choices) {
    stacker->random += HASH_FACTOR;
    return (uint32_t)(mix(mix(0, stacker->random), 0) % choices);
}

COLD static struct stacker *renew(struct recorder *recorder, uint32_t interval) {
    BORROW_THREAD();
    free(*recorder_stacker(recorder));
    struct stacker *stacker = *recorder_stacker(recorder) = calloc(1, sizeof(*stacker));
    if (!stacker) {
        pool_lose(recorder_pool(recorder), LOSS_METADATA, REASON_NOT_RECORDABLE, 1);
        return NULL;
    }
    stacker->generation = recorder_generation(recorder);
    stacker->random = (uint64_t)monotonic_ns();
    stacker->calls_to_skip = draw(stacker, interval);
    unwinder_init(&stacker->native);
    /* Other threads may borrow its frames before its own turn comes. */
    if (recorder_is_main_thread(recorder) && stacker->calls_to_skip &&
        unwinder_walk(&stacker->native) == WALK_AT_INTERPRETER)
        python_frames_own(&stacker->python, &stacker->native, true);
    return stacker;
}

__attribute__((noinline)) uint32_t stacks_take_in_turn(struct recorder *recorder) {
    uint32_t interval = MAX(atomic_load_explicit(&stacks_interval, memory_order_relaxed), 1);
    struct stacker *stacker = *recorder_stacker(recorder);
    if ((!stacker || stacker->generation != recorder_generation(recorder)) &&
        !(stacker = renew(recorder, interval)))
        return 0;
    if (recorder_is_main_thread(recorder))
        python_frames_note_main_call();
    if (stacker->calls_to_skip--)
        return 0;
    stacker->calls_to_skip = draw(stacker, 2 * interval - 1);
    return take(recorder, stacker);
}
