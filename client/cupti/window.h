/* Which CUDA work belongs to the session.
 *
 * CUPTI runs longer than a session does: before cudaProfilerStart, after the cut-off, and between
 * sessions until it can be released. A window is a stretch in which launches count. Work that was
 * launched in one is kept even if it runs after the window has closed. Any thread may call these.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_WINDOWS 64
#define MAX_LATECOMERS 32

struct window {
    int64_t open_ns;
    int64_t close_ns; /* INT64_MAX while open */
    uint64_t first_id;
    uint64_t last_id; /* UINT64_MAX while open */
};

struct windows {
    size_t count;
    struct window list[MAX_WINDOWS]; /* the oldest first */
    /* Calls that got their ids before a window closed, and came to us after. They are left out. */
    uint64_t latecomers[MAX_LATECOMERS];
    size_t latecomer_count;
};

/* CUPTI's correlation ids have 32 bits, and start again when it does. */
void window_restart_ids(void);
/* The 64-bit id nearest to the latest call's. */
uint64_t window_widen(uint32_t correlation_id);
/* For each call as it enters: returns its wide id. */
uint64_t window_note_call(uint32_t correlation_id);

/* Returns 0 if the call is in no window. Otherwise it is under way, until window_end_call is given
 * the result; that returns false if the call has been given up on meanwhile. */
uint32_t window_begin_call(uint64_t id);
bool window_end_call(uint32_t ticket);
bool window_any_call_under_way(void);
/* Returns how many there were. */
uint32_t window_give_up_calls(void);

/* Both do nothing if the window is so already. */
void window_open(void);
void window_close(void);
/* Forgets all windows. */
void window_clear(void);

void window_snapshot(struct windows *windows);
/* `start_ns` is 0 for work that has not run. */
bool windows_admit(const struct windows *windows, uint64_t id, int64_t start_ns);
