/* How any thread writes to the current session's pool.
 *
 * A thread brackets its writes with recorder_enter and recorder_leave, between which the pool
 * cannot go away. Its state is allocated at its first event and freed when it ends; after that
 * first event nothing here locks, allocates or calls the kernel, unless the session waits when the
 * pool is full (backpressure.h). A record that cannot be written is counted as lost, so callers
 * have no failure to handle.
 *
 * What every event does is inline, since calls would be most of its cost. */
#pragma once

#include "client.h"
#include "pool.h"
#include "quick_clock.h"
#include "range_stack.h"
#include "text.h"

#include <sys/queue.h>

#define NOTHING_TO_LOSE LOSS_KIND_COUNT
#define SPARE_FOR_ENDS 64

/* Only this module's functions look inside. */
struct recorder {
    atomic_bool busy;
    bool name_missing;
    bool is_main;
    uint32_t generation;
    struct pool_writer writer;
    struct quick_clock clock;
    LIST_ENTRY(recorder) link;
    void *stacker;
    struct range_stack ranges;
    uint64_t slot_hashes[NAME_SLOTS];
};

/* Each role has slots of its own, so that one record's names cannot evict each other. */
enum name_role {
    NAME_MAIN,
    NAME_DOMAIN,
    NAME_CATEGORY,
    NAME_PAYLOAD
};

/* These are for the thread that runs sessions, though one that has entered may tick too.
 * recorder_close takes over the pool. */
void recorder_open(struct pool *pool);
void recorder_close(void);
void recorder_tick(void);
void recorder_after_fork(void);
/* Whether a thread that had entered an earlier session had still not left when this one opened. */
bool recorder_has_straggler(void);

/* The rare parts of the inline functions below, and what those share with them. */
extern _Atomic uint32_t recorder_current_generation HIDDEN;
extern __thread struct recorder *recorder_own HIDDEN;
COLD struct recorder *recorder_enter_slowly(enum loss_kind at_stake);
COLD uint16_t recorder_send_name(struct recorder *recorder, uint16_t slot, struct text text);
COLD union record *recorder_claim_slowly(struct recorder *recorder, enum record_type type);

/* Returns the pool, which now cannot go away, or NULL. A fence between the store and the load would
 * cost more than the rest of an event. So recorder_close, which does the two in the other order,
 * waits between them for our store to show. */
INLINE struct pool *recorder_mark_busy(struct recorder *recorder) {
    atomic_store_explicit(&recorder->busy, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&client.pool, memory_order_acquire);
}

INLINE void recorder_leave(struct recorder *recorder) {
    /* Release: our writes to the pool come before it is unmapped. */
    atomic_store_explicit(&recorder->busy, false, memory_order_release);
}

/* Returns NULL outside a session. It also does so without memory, and in a signal handler that
 * interrupted this thread's recording; then one `at_stake` is counted as lost. */
INLINE struct recorder *recorder_enter(enum loss_kind at_stake) {
    if (!atomic_load_explicit(&client.pool, memory_order_acquire))
        return NULL;
    struct recorder *recorder = recorder_own;
    if (recorder && !atomic_load_explicit(&recorder->busy, memory_order_relaxed)) {
        if (recorder_mark_busy(recorder) == recorder->writer.pool &&
            recorder->generation == recorder_current_generation)
            return recorder;
        recorder_leave(recorder);
    }
    return recorder_enter_slowly(at_stake);
}

INLINE void recorder_leave_pointer(struct recorder **recorder) {
    if (*recorder)
        recorder_leave(*recorder);
}

#define AUTO_LEAVE __attribute__((cleanup(recorder_leave_pointer)))

/* Returns the text's slot. If the text cannot be sent, the next record is lost with it. */
INLINE uint16_t recorder_name(struct recorder *recorder, enum name_role role,
                              const struct text *text) {
    static const struct {
        uint16_t first;
        uint16_t count; /* a power of two */
    } slots[] = {
        [NAME_MAIN] = {2, 2048},
        [NAME_DOMAIN] = {2050, 64},
        [NAME_CATEGORY] = {2114, 64},
        [NAME_PAYLOAD] = {2178, 64},
    };
    if (!text || !text->bytes)
        return 0;
    /* A text may live in either of two neighbouring slots. */
    uint16_t slot = slots[role].first + (text->hash & (slots[role].count - 1U));
    if (recorder->slot_hashes[slot] == (text->hash | 1))
        return slot;
    if (recorder->slot_hashes[slot ^ 1] == (text->hash | 1))
        return slot ^ 1;
    return recorder_send_name(recorder, slot, *text);
}

/* Room is kept back for the ends of open ranges, and of one that may be beginning. */
INLINE uint32_t recorder_spare(const struct recorder *recorder, enum record_type type) {
    return type == RECORD_RANGE_END ? 0 : MIN(recorder->ranges.count.pushed + 1, SPARE_FOR_ENDS);
}

/* Returns a record to fill in and then publish, or NULL if it is lost. Its names come first. */
INLINE union record *recorder_claim(struct recorder *recorder, enum record_type type) {
    return !recorder->name_missing &&
                   pool_writer_has_room(&recorder->writer, 1 + recorder_spare(recorder, type))
               ? pool_writer_next(&recorder->writer)
               : recorder_claim_slowly(recorder, type);
}

INLINE void recorder_publish(struct recorder *recorder) {
    pool_writer_publish(&recorder->writer, 1);
}

/* Claims, copies and publishes. Returns whether the record was written. */
bool recorder_write(struct recorder *recorder, const union record *record);

void recorder_label(struct recorder *recorder, enum label_subject subject, uint32_t key,
                    const struct text *name);

INLINE int64_t recorder_now(struct recorder *recorder) {
    return quick_clock_read(&recorder->clock);
}

INLINE struct pool *recorder_pool(struct recorder *recorder) {
    return recorder->writer.pool;
}

/* Empty at the thread's first event in each session. */
INLINE struct range_stack *recorder_ranges(struct recorder *recorder) {
    return &recorder->ranges;
}

/* A place for a block of stacks.c's, which is freed when the session or the thread ends. */
INLINE void **recorder_stacker(struct recorder *recorder) {
    return &recorder->stacker;
}

INLINE bool recorder_is_main_thread(const struct recorder *recorder) {
    return recorder->is_main;
}

/* Tells sessions apart; never 0. */
INLINE uint32_t recorder_generation(const struct recorder *recorder) {
    return recorder->generation;
}

/* Whole messages, for a thread that has not entered. They do nothing outside a session. */
void recorder_diagnose(enum severity severity, const char *format, ...) PRINTF_LIKE(2, 3);
void recorder_gap(enum loss_kind kind, enum loss_reason reason, int64_t start_ns, int64_t end_ns);
void recorder_lose(enum loss_kind kind, enum loss_reason reason, uint64_t count);
void recorder_set_flags(uint32_t pool_flags);
void recorder_clear_flags(uint32_t pool_flags);
void recorder_set_undelivered(int64_t since_ns);
