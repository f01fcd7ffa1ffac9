#include "window.h"

#include "client.h"

#include <string.h>

#define CLOSED UINT64_MAX

/* Sequentially consistent: a call raises `latest_id` and then reads `open_from_id`; window_close
 * does the reverse. So a call that saw the window open is within its `last_id`. */
static _Atomic uint64_t latest_id;
static _Atomic uint64_t open_from_id = CLOSED;
/* The last id of the latest window, and until that is known CLOSED: set before `open_from_id`. */
static _Atomic uint64_t closed_to_id;
/* Their count, below the ticket that they hold. */
static _Atomic uint64_t calls_under_way = UINT64_C(1) << 32;
static struct windows current; /* under client_lock */

static uint64_t widen_near(uint64_t near, uint32_t id) {
    int64_t wide = (int64_t)near + (int32_t)(id - (uint32_t)near);
    return near == 0 || wide < 0 ? id : (uint64_t)wide;
}

void window_restart_ids(void) {
    latest_id = 0;
    window_give_up_calls();
}

uint64_t window_widen(uint32_t correlation_id) {
    return widen_near(latest_id, correlation_id);
}

uint64_t window_note_call(uint32_t correlation_id) {
    uint64_t latest = latest_id;
    uint64_t id = widen_near(latest, correlation_id);
    while (id > latest && !atomic_compare_exchange_weak(&latest_id, &latest, id))
        continue;
    return id;
}

/* The driver calls inside one runtime call share its id, and the first decides for them all. */
static __thread uint64_t latest_begun_id;

COLD static uint32_t turn_away(uint64_t id) {
    if (id > closed_to_id || id == latest_begun_id)
        return 0;
    client_lock();
    if (id <= closed_to_id)
        current.latecomers[current.latecomer_count++ % MAX_LATECOMERS] = id;
    client_unlock();
    return 0;
}

uint32_t window_begin_call(uint64_t id) {
    if (id < open_from_id)
        return turn_away(id);
    /* Asked again once counted, so that whoever closes the window and then counts misses none. */
    uint32_t ticket = (uint32_t)(atomic_fetch_add(&calls_under_way, 1) >> 32);
    if (id >= open_from_id) {
        latest_begun_id = id;
        return ticket;
    }
    window_end_call(ticket);
    return turn_away(id);
}

bool window_end_call(uint32_t ticket) {
    uint64_t now = calls_under_way;
    while (now >> 32 == ticket)
        if (atomic_compare_exchange_weak(&calls_under_way, &now, now - 1))
            return true;
    return false;
}

bool window_any_call_under_way(void) {
    return (uint32_t)calls_under_way != 0;
}

uint32_t window_give_up_calls(void) {
    return (uint32_t)atomic_exchange(&calls_under_way, ((calls_under_way >> 32) + 1) << 32);
}

void window_open(void) {
    client_lock();
    if (open_from_id == CLOSED) {
        /* Out of room, the two oldest become one. That can only keep too much. */
        if (current.count == MAX_WINDOWS) {
            current.list[1].open_ns = current.list[0].open_ns;
            current.list[1].first_id = current.list[0].first_id;
            memmove(current.list, current.list + 1, --current.count * sizeof(struct window));
        }
        uint64_t first_id = latest_id + 1;
        current.list[current.count++] =
            (struct window){monotonic_ns(), INT64_MAX, first_id, UINT64_MAX};
        open_from_id = first_id;
    }
    client_unlock();
}

void window_close(void) {
    client_lock();
    if (open_from_id != CLOSED) {
        closed_to_id = CLOSED;
        open_from_id = CLOSED;
        closed_to_id = current.list[current.count - 1].last_id = latest_id;
        current.list[current.count - 1].close_ns = monotonic_ns();
    }
    client_unlock();
}

void window_clear(void) {
    client_lock();
    open_from_id = CLOSED;
    closed_to_id = 0;
    current.count = 0;
    current.latecomer_count = 0;
    client_unlock();
}

void window_snapshot(struct windows *windows) {
    client_lock();
    windows->count = current.count;
    windows->latecomer_count = MIN(current.latecomer_count, MAX_LATECOMERS);
    memcpy(windows->latecomers, current.latecomers, windows->latecomer_count * sizeof(uint64_t));
    memcpy(windows->list, current.list, current.count * sizeof(struct window));
    client_unlock();
}

bool windows_admit(const struct windows *windows, uint64_t id, int64_t start_ns) {
    for (size_t i = 0; i < windows->latecomer_count; i++)
        if (windows->latecomers[i] == id)
            return false;
    for (size_t i = windows->count; i > 0; i--) {
        const struct window *window = &windows->list[i - 1];
        if (id < window->first_id)
            continue;
        if (id <= window->last_id)
            return true;
        /* A call that we have no callback for does not move `last_id`. */
        return start_ns >= window->open_ns && start_ns <= window->close_ns;
    }
    return false;
}
