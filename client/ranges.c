#include "ranges.h"

#define ID_BLOCK 64
#define LOST_RANGE UINT64_MAX

/* A start/end range's handle is its id, then a place in `open_handles`, then the session. The place
 * lets the starting thread see, without a lock, that another thread has ended the range. */
#define PLACE_BITS 12
#define PLACES (1U << PLACE_BITS)
#define PLACE_PROBES 32
/* Ranges that stay open tend to have neighbouring ids, so probes step well past those. */
#define PROBE_STRIDE 521
#define GENERATION_SHIFT (ID_BITS + PLACE_BITS)

/* All relaxed: each is a single value, and none guards other memory. */
static _Atomic uint64_t open_handles[PLACES];
static atomic_bool told_of_unmatched_pop;

/* A cache line each, or threads that only read one would pay for the writes to another. */
static struct {
    _Alignas(64) atomic_bool paused;
    _Alignas(64) _Atomic uint64_t next_block;
    _Alignas(64) _Atomic uint64_t main_pushed; /* an id, 0 or LOST_RANGE */
    _Atomic uint64_t main_started;             /* a handle or 0 */
} shared;

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

void ranges_reset(void) {
    STORE(shared.next_block, 1);
    STORE(shared.main_pushed, 0);
    STORE(shared.main_started, 0);
    STORE(shared.paused, false);
    STORE(told_of_unmatched_pop, false);
    for (size_t i = 0; i < PLACES; i++)
        STORE(open_handles[i], 0);
}

void ranges_set_paused(bool paused) {
    STORE(shared.paused, paused);
}

/* A thread's ids only grow, so of two of its ranges the larger id is the later. */
INLINE uint64_t take_id(struct range_stack *stack) {
    if (stack->count.next_id == stack->count.end_id) {
        stack->count.next_id =
            atomic_fetch_add_explicit(&shared.next_block, ID_BLOCK, memory_order_relaxed);
        stack->count.end_id = stack->count.next_id + ID_BLOCK;
    }
    return stack->count.next_id++;
}

static _Atomic uint64_t *place_of(uint64_t handle) {
    return &open_handles[(handle >> ID_BITS) % PLACES];
}

static bool is_open(uint64_t handle) {
    return handle && LOAD(*place_of(handle)) == handle;
}

INLINE const struct started_range *latest_started(struct range_stack *stack) {
    while (stack->count.started && !is_open(stack->started[stack->count.started - 1].handle))
        stack->count.started--;
    return stack->count.started ? &stack->started[stack->count.started - 1] : NULL;
}

INLINE const struct pushed_range *latest_recorded_push(const struct range_stack *stack) {
    for (uint32_t i = stack->count.pushed; i > 0; i--)
        if (stack->pushed[i - 1].id)
            return &stack->pushed[i - 1];
    return NULL;
}

/* Work under a range that was lost must not pass for its parent's. */
INLINE uint64_t innermost_push(const struct range_stack *stack) {
    if (stack->count.too_deep ||
        (stack->count.pushed && stack->pushed[stack->count.pushed - 1].lost))
        return LOST_RANGE;
    const struct pushed_range *range = latest_recorded_push(stack);
    return range ? range->id : 0;
}

INLINE uint64_t innermost_started(struct range_stack *stack) {
    const struct started_range *range = latest_started(stack);
    return range ? range->handle : 0;
}

INLINE void publish_if_main(struct recorder *recorder) {
    if (!recorder_is_main_thread(recorder))
        return;
    STORE(shared.main_pushed, innermost_push(recorder_ranges(recorder)));
    STORE(shared.main_started, innermost_started(recorder_ranges(recorder)));
}

enum attribution ranges_attribute(struct recorder *recorder, uint64_t *range_id) {
    struct range_stack *stack = recorder_ranges(recorder);
    enum attribution attribution = ATTRIBUTION_THREAD;
    uint64_t id = MAX(innermost_push(stack), innermost_started(stack) & ID_MASK);
    if (!id && !recorder_is_main_thread(recorder)) {
        uint64_t started = LOAD(shared.main_started);
        uint64_t pushed = LOAD(shared.main_pushed);
        attribution = ATTRIBUTION_MAIN_THREAD;
        id = MAX(pushed, is_open(started) ? started & ID_MASK : 0);
    }
    *range_id = id == LOST_RANGE ? 0 : id;
    return id == LOST_RANGE ? ATTRIBUTION_RANGE_LOST : id ? attribution : ATTRIBUTION_NONE;
}

INLINE union record_value value_of(struct recorder *recorder, const struct payload *payload) {
    return payload->type == VALUE_TEXT
               ? (union record_value){.slot = recorder_name(recorder, NAME_PAYLOAD, payload->json)}
               : payload->number;
}

/* Where a range stands among the others. Marks and counters have none. */
struct lineage {
    uint64_t id;
    uint64_t parent_id;
    uint32_t depth;
};

INLINE bool write_event(struct recorder *recorder, enum record_type type, struct lineage lineage,
                        const struct event *event) {
    uint16_t name = recorder_name(recorder, NAME_MAIN, &event->name);
    uint16_t domain = recorder_name(recorder, NAME_DOMAIN, event->domain);
    uint16_t category_name = recorder_name(recorder, NAME_CATEGORY, event->category_name);
    union record_value value = value_of(recorder, &event->payload);
    union record *record = recorder_claim(recorder, type);
    if (!record)
        return false;
    record->event = (struct record_event){.type = type,
                                          .value_type = event->payload.type,
                                          .name = name,
                                          .domain = domain,
                                          .category_name = category_name,
                                          .id = lineage.id,
                                          .parent_id = lineage.parent_id,
                                          .value = value,
                                          .depth = lineage.depth,
                                          .category = event->category,
                                          .color = event->color,
                                          .has_color = event->has_color};
    record->event.time_ns = recorder_now(recorder);
    recorder_publish(recorder);
    return true;
}

INLINE void write_end(struct recorder *recorder, uint64_t id, const struct payload *payload) {
    int64_t time_ns = recorder_now(recorder);
    union record_value value = payload ? value_of(recorder, payload) : (union record_value){0};
    union record *record = recorder_claim(recorder, RECORD_RANGE_END);
    if (!record)
        return;
    record->event = (struct record_event){RECORD_RANGE_END, payload ? payload->type : VALUE_NONE,
                                          .time_ns = time_ns, .id = id, .value = value};
    recorder_publish(recorder);
}

/* `started` is a candidate for the parent, or NULL. */
INLINE struct lineage new_range(struct range_stack *stack, const struct started_range *started) {
    struct lineage range = {take_id(stack)};
    const struct pushed_range *pushed = latest_recorded_push(stack);
    if (pushed) {
        range.parent_id = pushed->id;
        range.depth = pushed->depth + 1;
    }
    if (started && (started->handle & ID_MASK) > range.parent_id) {
        range.parent_id = started->handle & ID_MASK;
        range.depth = started->depth + 1;
    }
    return range;
}

INLINE void push(const void *domain, const struct event *event) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_RANGE);
    if (!recorder)
        return;
    struct range_stack *stack = recorder_ranges(recorder);
    bool wanted = !LOAD(shared.paused);
    if (stack->count.pushed == RANGE_MAX_DEPTH) {
        stack->count.too_deep++;
        if (wanted)
            pool_lose(recorder_pool(recorder), LOSS_RANGE, REASON_TOO_DEEP, 1);
    } else {
        struct lineage lineage =
            wanted ? new_range(stack, latest_started(stack)) : (struct lineage){0};
        bool lost = wanted && !write_event(recorder, RECORD_RANGE_BEGIN, lineage, event);
        stack->pushed[stack->count.pushed++] =
            (struct pushed_range){domain, lost ? 0 : lineage.id, lineage.depth, lost};
    }
    publish_if_main(recorder);
}

HOT void ranges_push(const void *domain, const struct event *event) {
    push(domain, event);
}

HOT void ranges_push_named(const void *domain, const char *name) {
    push(domain, &(struct event){.name = text_of_hot(name)});
}

INLINE bool pop_from(struct recorder *recorder, const void *domain, const struct payload *payload) {
    struct range_stack *stack = recorder_ranges(recorder);
    if (stack->count.too_deep) {
        stack->count.too_deep--;
        return true;
    }
    uint32_t above = stack->count.pushed;
    while (above > 0 && stack->pushed[above - 1].domain != domain)
        above--;
    if (!above)
        return false;
    if (stack->pushed[above - 1].id)
        write_end(recorder, stack->pushed[above - 1].id, payload);
    for (; above < stack->count.pushed; above++)
        stack->pushed[above - 1] = stack->pushed[above];
    stack->count.pushed--;
    return true;
}

HOT void ranges_pop(const void *domain, const struct payload *payload) {
    struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (!recorder)
        return;
    bool matched = pop_from(recorder, domain, payload);
    publish_if_main(recorder);
    recorder_leave(recorder);

    if (!matched && !LOAD(told_of_unmatched_pop) && !atomic_exchange(&told_of_unmatched_pop, true))
        recorder_diagnose(SEVERITY_INFO, "a range was popped that is not in the trace: it was "
                                         "pushed before the session, or never");
}

static uint64_t generation_bits(const struct recorder *recorder) {
    return (uint64_t)recorder_generation(recorder) << GENERATION_SHIFT;
}

/* With thousands open at once there may be no place. The range is then recorded all the same, but
 * no launch is attributed to it. */
static uint64_t open_handle(const struct recorder *recorder, uint64_t id) {
    uint64_t handle = 0;
    for (uint64_t probe = 0; probe < PLACE_PROBES; probe++) {
        uint64_t vacant = 0;
        handle = generation_bits(recorder) | ((id + probe * PROBE_STRIDE) % PLACES) << ID_BITS | id;
        if (atomic_compare_exchange_strong(place_of(handle), &vacant, handle))
            break;
    }
    return handle;
}

static void remember_started(struct range_stack *stack, struct started_range range) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < stack->count.started; i++)
        if (is_open(stack->started[i].handle))
            stack->started[kept++] = stack->started[i];
    if (kept == RANGE_MAX_STARTED)
        memmove(stack->started, stack->started + 1, --kept * sizeof(range));
    stack->started[kept] = range;
    stack->count.started = kept + 1;
}

uint64_t ranges_start(const struct event *event) {
    if (LOAD(shared.paused))
        return 0;
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_RANGE);
    if (!recorder)
        return 0;
    /* Start/end ranges overlap freely, so one is never another's parent. */
    struct range_stack *stack = recorder_ranges(recorder);
    struct lineage lineage = new_range(stack, NULL);
    if (!write_event(recorder, RECORD_RANGE_BEGIN, lineage, event))
        return 0;
    uint64_t handle = open_handle(recorder, lineage.id);
    remember_started(stack, (struct started_range){handle, lineage.depth});
    publish_if_main(recorder);
    return handle;
}

void ranges_end(uint64_t handle, const struct payload *payload) {
    if (!(handle & ID_MASK))
        return;
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_RANGE_END);
    if (!recorder || (handle ^ generation_bits(recorder)) >> GENERATION_SHIFT)
        return;
    uint64_t expected = handle;
    atomic_compare_exchange_strong(place_of(handle), &expected, 0);
    write_end(recorder, handle & ID_MASK, payload);
    publish_if_main(recorder);
}

void ranges_instant(enum record_type type, const struct event *event) {
    if (LOAD(shared.paused))
        return;
    AUTO_LEAVE struct recorder *recorder = recorder_enter(record_loss_kind(type));
    if (recorder)
        write_event(recorder, type, (struct lineage){0}, event);
}
