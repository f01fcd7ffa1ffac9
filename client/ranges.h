/* Ranges, marks and counters, from gpud.h and NVTX alike, and which range a launch belongs to.
 * Any thread may call these; they do nothing outside a session. */
#pragma once

#include "recorder.h"

struct payload {
    enum value_type type;
    union record_value number;
    const struct text *json; /* for VALUE_TEXT */
};

/* Borrowed for the length of the call. Any larger, and GCC would clear it with a slow instruction.
 */
struct event {
    struct text name;
    const struct text *domain;
    const struct text *category_name;
    uint32_t category;
    uint32_t color;
    bool has_color;
    struct payload payload;
};

/* Before a session's first event. */
void ranges_reset(void);
/* While paused, new ranges and marks are left out, but open ranges can still end. */
void ranges_set_paused(bool paused);
bool ranges_are_paused(void);

/* `domain` tells stacks apart and is never read. `payload` may be NULL. */
void ranges_push(const void *domain, const struct event *event);
/* The same for a name alone, at less cost. */
void ranges_push_named(const void *domain, const char *name);
void ranges_pop(const void *domain, const struct payload *payload);
/* Pushed ranges that may close in any order. A thread's tokens grow, and none is an address. */
void ranges_open_guard(const void *token, const struct event *event);
void ranges_close_guard(const void *token);
/* Returns 0 for a range that is not in the trace. */
uint64_t ranges_start(const struct event *event);
void ranges_end(uint64_t handle, const struct payload *payload);
/* As gpud_task_range_start and gpud_task_range_use. */
uint64_t ranges_start_for_task(const struct event *event, uint64_t parent);
void ranges_use_for_task(uint64_t handle, uintptr_t task, const uintptr_t *running);
/* `type` is RECORD_MARK or RECORD_COUNTER. */
void ranges_instant(enum record_type type, const struct event *event);

/* The latest range still open on this thread, or failing that on the main thread. */
enum attribution ranges_attribute(struct recorder *recorder, uint64_t *range_id);
