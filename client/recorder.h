/* How any thread writes to the current session's pool.
 *
 * A thread brackets its writes with recorder_enter and recorder_leave, between which the pool
 * cannot go away. Its state is allocated at its first event and freed when it ends; after that
 * first event nothing here locks, allocates or calls the kernel. A record that cannot be written
 * is counted as lost, so callers have no failure to handle. */
#pragma once

#include "base.h"
#include "pool.h"
#include "range_stack.h"
#include "text.h"

struct recorder;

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

#define NOTHING_TO_LOSE LOSS_KIND_COUNT

/* Returns NULL outside a session. It also does so without memory, and in a signal handler that
 * interrupted this thread's recording; then one `at_stake` is counted as lost. */
struct recorder *recorder_enter(enum loss_kind at_stake);
void recorder_leave(struct recorder *recorder);

static inline void recorder_leave_pointer(struct recorder **recorder) {
    if (*recorder)
        recorder_leave(*recorder);
}

#define AUTO_LEAVE __attribute__((cleanup(recorder_leave_pointer)))

/* Returns the text's slot. If the text cannot be sent, the next recorder_write fails with it. */
uint16_t recorder_name(struct recorder *recorder, enum name_role role, const struct text *text);
/* Returns whether the record was written. Room is kept back for the ends of open ranges. */
bool recorder_write(struct recorder *recorder, const union record *record);

void recorder_label(struct recorder *recorder, enum label_subject subject, uint32_t key,
                    const struct text *name);

struct pool *recorder_pool(struct recorder *recorder);
/* Empty at the thread's first event in each session. */
struct range_stack *recorder_ranges(struct recorder *recorder);
bool recorder_is_main_thread(const struct recorder *recorder);
/* Tells sessions apart; never 0. */
uint32_t recorder_generation(const struct recorder *recorder);

/* Whole messages, for a thread that has not entered. They do nothing outside a session. */
void recorder_diagnose(enum severity severity, const char *format, ...) PRINTF_LIKE(2, 3);
void recorder_gap(enum loss_kind kind, enum loss_reason reason, int64_t start_ns, int64_t end_ns);
void recorder_lose(enum loss_kind kind, enum loss_reason reason, uint64_t count);
void recorder_set_flags(uint32_t pool_flags);
void recorder_set_undelivered(int64_t since_ns);
