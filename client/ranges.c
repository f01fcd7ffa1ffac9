#include "ranges.h"

#include <sys/prctl.h>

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

/* A task's range needs no place, since its runtime says when it has ended. Its handle has its depth
 * there, and this id if it is lost. */
#define LOST_ID ID_MASK
/* For `within`, once that range has ended. No task's handle has an id of 0. */
#define WITHIN_ENDED (~ID_MASK)
#define BUCKET_BITS 12
#define BUCKET_TASKS 16

/* All relaxed: each is a single value, and none guards other memory. */
static _Atomic uint64_t open_handles[PLACES];
/* Only tasks that are in a range. Untouched, and so free, in a process that has none. */
static struct task_entry {
    _Atomic uintptr_t task;
    _Atomic uint64_t handle;
} task_buckets[1 << BUCKET_BITS][BUCKET_TASKS];
static atomic_bool told_of_unmatched_pop;
static atomic_bool told_of_full_bucket;

/* A cache line each, or threads that only read one would pay for the writes to another. */
static struct {
    _Alignas(64) atomic_bool paused;
    atomic_bool has_tasks;
    _Atomic uintptr_t main_thread;
    _Atomic(const uintptr_t *) main_running_task;
    _Alignas(64) _Atomic uint64_t next_block;
    _Alignas(64) _Atomic uint64_t main_pushed; /* an id, 0 or LOST_RANGE */
    _Atomic uint64_t main_started;             /* a handle or 0 */
    _Atomic uint64_t main_pushed_within;
    _Atomic uint64_t main_started_within;
} shared;

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

static void forget_tasks(void) {
    for (size_t i = 0; i < ARRAY_SIZE(task_buckets); i++)
        for (size_t j = 0; j < BUCKET_TASKS; j++)
            if (LOAD(task_buckets[i][j].task))
                STORE(task_buckets[i][j].task, 0);
    STORE(shared.has_tasks, false);
    STORE(shared.main_thread, 0);
    STORE(shared.main_running_task, NULL);
    STORE(shared.main_pushed_within, 0);
    STORE(shared.main_started_within, 0);
    STORE(told_of_full_bucket, false);
}

void ranges_reset(void) {
    if (LOAD(shared.has_tasks))
        forget_tasks();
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

bool ranges_are_paused(void) {
    return LOAD(shared.paused);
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

INLINE const struct pushed_range *latest_recorded_push(const struct range_stack *stack) {
    for (uint32_t i = stack->count.pushed; i > 0; i--)
        if (stack->pushed[i - 1].id)
            return &stack->pushed[i - 1];
    return NULL;
}

/* A task's range hides the thread's ranges that began while it was not in use: those of a
 * generator's consumer, or of another task. Their ids may well be larger than its own. */
INLINE bool is_hidden(uint64_t within, uint64_t in_use) {
    return in_use && within != in_use && within != WITHIN_ENDED;
}

INLINE const struct started_range *latest_started(struct range_stack *stack, uint64_t in_use) {
    while (stack->count.started && !is_open(stack->started[stack->count.started - 1].handle))
        stack->count.started--;
    for (uint32_t i = stack->count.started; i > 0; i--)
        if (!is_hidden(stack->started[i - 1].within, in_use) &&
            is_open(stack->started[i - 1].handle))
            return &stack->started[i - 1];
    return NULL;
}

struct innermost {
    uint64_t id; /* for a start/end range, its handle */
    uint64_t within;
};

/* Work under a range that was lost must not pass for its parent's. */
INLINE struct innermost innermost_push(const struct range_stack *stack) {
    if (stack->count.too_deep || stack->count.guards_too_deep ||
        (stack->count.pushed && stack->pushed[stack->count.pushed - 1].lost))
        return (struct innermost){LOST_RANGE};
    const struct pushed_range *range = latest_recorded_push(stack);
    return range ? (struct innermost){range->id, range->within} : (struct innermost){0};
}

INLINE struct innermost innermost_started(struct range_stack *stack, uint64_t in_use) {
    const struct started_range *range = latest_started(stack, in_use);
    return range ? (struct innermost){range->handle, range->within} : (struct innermost){0};
}

INLINE void publish_if_main(struct recorder *recorder) {
    if (!recorder_is_main_thread(recorder))
        return;
    struct innermost pushed = innermost_push(recorder_ranges(recorder));
    struct innermost started = innermost_started(recorder_ranges(recorder), 0);
    STORE(shared.main_pushed, pushed.id);
    STORE(shared.main_started, started.id);
    if (LOAD(shared.has_tasks)) {
        STORE(shared.main_pushed_within, pushed.within);
        STORE(shared.main_started_within, started.within);
    }
}

static struct task_entry *bucket_of(uintptr_t task) {
    return task_buckets[task * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static struct task_entry *find_task(uintptr_t task) {
    struct task_entry *bucket = bucket_of(task);
    for (size_t i = 0; task && i < BUCKET_TASKS; i++)
        if (LOAD(bucket[i].task) == task)
            return &bucket[i];
    return NULL;
}

/* The range of the task that a thread is running, or failing that the one for all of the thread. */
static uint64_t task_range(uintptr_t thread, const uintptr_t *running) {
    struct task_entry *entry =
        running ? find_task(__atomic_load_n(running, __ATOMIC_RELAXED)) : NULL;
    entry = entry ? entry : find_task(thread);
    return entry ? LOAD(entry->handle) : 0;
}

INLINE uint64_t own_task_range(const struct range_stack *stack) {
    return LOAD(shared.has_tasks) ? task_range(pthread_self(), stack->count.running_task) : 0;
}

static bool runs_backward_pass(struct range_stack *stack) {
    if (stack->count.purpose == PURPOSE_UNKNOWN) {
        char name[16] = "";
        prctl(PR_GET_NAME, name);
        stack->count.purpose = strstr(name, "pt_autograd_") ? PURPOSE_BACKWARD : PURPOSE_OTHER;
    }
    return stack->count.purpose == PURPOSE_BACKWARD;
}

/* The main thread's running task counts only for a thread that it is waiting for. Any other may be
 * working for a task that is suspended. */
INLINE uint64_t main_task_range(struct range_stack *stack) {
    if (!LOAD(shared.has_tasks))
        return 0;
    const uintptr_t *running = LOAD(shared.main_running_task);
    return task_range(LOAD(shared.main_thread),
                      running && runs_backward_pass(stack) ? running : NULL);
}

INLINE uint64_t latest_of(struct innermost pushed, struct innermost started, uint64_t in_use) {
    uint64_t id = (in_use & ID_MASK) == LOST_ID ? LOST_RANGE : in_use & ID_MASK;
    if (pushed.id == LOST_RANGE || !is_hidden(pushed.within, in_use))
        id = MAX(id, pushed.id);
    return is_hidden(started.within, in_use) ? id : MAX(id, started.id & ID_MASK);
}

enum attribution ranges_attribute(struct recorder *recorder, uint64_t *range_id) {
    struct range_stack *stack = recorder_ranges(recorder);
    enum attribution attribution = ATTRIBUTION_THREAD;
    uint64_t in_use = own_task_range(stack);
    uint64_t id = latest_of(innermost_push(stack), innermost_started(stack, in_use), in_use);
    if (!id && !recorder_is_main_thread(recorder)) {
        struct innermost started = {LOAD(shared.main_started), LOAD(shared.main_started_within)};
        struct innermost pushed = {LOAD(shared.main_pushed), LOAD(shared.main_pushed_within)};
        attribution = ATTRIBUTION_MAIN_THREAD;
        started.id = is_open(started.id) ? started.id : 0;
        id = latest_of(pushed, started, main_task_range(stack));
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

/* `started` and `of_task` are candidates for the parent, or NULL and 0. `in_use` is the running
 * task's range. */
INLINE struct lineage new_range(struct range_stack *stack, const struct started_range *started,
                                uint64_t of_task, uint64_t in_use) {
    struct lineage range = {take_id(stack)};
    const struct pushed_range *pushed = latest_recorded_push(stack);
    if (pushed && !is_hidden(pushed->within, in_use)) {
        range.parent_id = pushed->id;
        range.depth = pushed->depth + 1;
    }
    if (started && (started->handle & ID_MASK) > range.parent_id) {
        range.parent_id = started->handle & ID_MASK;
        range.depth = started->depth + 1;
    }
    if ((of_task & ID_MASK) > range.parent_id && (of_task & ID_MASK) != LOST_ID) {
        range.parent_id = of_task & ID_MASK;
        range.depth = (of_task >> ID_BITS) % PLACES + 1;
    }
    return range;
}

INLINE void count_too_deep(struct range_counts *count, const void *domain, bool is_guard) {
    if (!is_guard)
        count->too_deep++;
    else if (!count->guards_too_deep++)
        count->first_token_too_deep = (uintptr_t)domain;
}

INLINE void push(const void *domain, const struct event *event, bool is_guard) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_RANGE);
    if (!recorder)
        return;
    struct range_stack *stack = recorder_ranges(recorder);
    bool wanted = !LOAD(shared.paused);
    /* A guard may have made room, but the next pop is still taken for one that was too deep. */
    if (stack->count.pushed == RANGE_MAX_DEPTH || stack->count.too_deep) {
        count_too_deep(&stack->count, domain, is_guard);
        if (wanted)
            pool_lose(recorder_pool(recorder), LOSS_RANGE, REASON_TOO_DEEP, 1);
    } else {
        uint64_t in_use = own_task_range(stack);
        struct lineage lineage =
            wanted ? new_range(stack, latest_started(stack, in_use), in_use, in_use)
                   : (struct lineage){0};
        bool lost = wanted && !write_event(recorder, RECORD_RANGE_BEGIN, lineage, event);
        stack->pushed[stack->count.pushed++] =
            (struct pushed_range){domain, lost ? 0 : lineage.id, in_use, lineage.depth, lost};
    }
    publish_if_main(recorder);
}

HOT void ranges_push(const void *domain, const struct event *event) {
    push(domain, event, false);
}

HOT void ranges_push_named(const void *domain, const char *name) {
    push(domain, &(struct event){.name = text_of_hot(name)}, false);
}

HOT void ranges_open_guard(const void *token, const struct event *event) {
    push(token, event, true);
}

INLINE bool pop_from(struct recorder *recorder, const void *domain, const struct payload *payload,
                     bool is_guard) {
    struct range_stack *stack = recorder_ranges(recorder);
    if (!is_guard && stack->count.too_deep) {
        stack->count.too_deep--;
        return true;
    }
    uint32_t above = stack->count.pushed;
    while (above > 0 && stack->pushed[above - 1].domain != domain)
        above--;
    if (!above) {
        /* An earlier token is from before the session. */
        bool was_too_deep = is_guard && stack->count.guards_too_deep &&
                            (uintptr_t)domain >= stack->count.first_token_too_deep;
        stack->count.guards_too_deep -= was_too_deep;
        return was_too_deep;
    }
    if (stack->pushed[above - 1].id)
        write_end(recorder, stack->pushed[above - 1].id, payload);
    for (; above < stack->count.pushed; above++)
        stack->pushed[above - 1] = stack->pushed[above];
    stack->count.pushed--;
    return true;
}

INLINE void pop(const void *domain, const struct payload *payload, bool is_guard) {
    struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (!recorder)
        return;
    bool matched = pop_from(recorder, domain, payload, is_guard);
    publish_if_main(recorder);
    recorder_leave(recorder);

    if (!matched && !LOAD(told_of_unmatched_pop) && !atomic_exchange(&told_of_unmatched_pop, true))
        recorder_diagnose(SEVERITY_INFO, "a range was popped that is not in the trace: it was "
                                         "pushed before the session, or never");
}

HOT void ranges_pop(const void *domain, const struct payload *payload) {
    pop(domain, payload, false);
}

HOT void ranges_close_guard(const void *token) {
    pop(token, NULL, true);
}

static uint64_t generation_bits(const struct recorder *recorder) {
    return (uint64_t)recorder_generation(recorder) << GENERATION_SHIFT;
}

static bool is_of_this_session(const struct recorder *recorder, uint64_t handle) {
    return !((handle ^ generation_bits(recorder)) >> GENERATION_SHIFT);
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
    uint64_t in_use = own_task_range(stack);
    struct lineage lineage = new_range(stack, NULL, in_use, in_use);
    if (!write_event(recorder, RECORD_RANGE_BEGIN, lineage, event))
        return 0;
    uint64_t handle = open_handle(recorder, lineage.id);
    remember_started(stack, (struct started_range){handle, in_use, lineage.depth});
    publish_if_main(recorder);
    return handle;
}

/* Ranges that outlast the task's range in which they began must not be hidden by its parent. */
static void outlast(struct range_stack *stack, uint64_t ended) {
    for (uint32_t i = 0; i < stack->count.pushed; i++)
        if (stack->pushed[i].within == ended)
            stack->pushed[i].within = WITHIN_ENDED;
    for (uint32_t i = 0; i < stack->count.started; i++)
        if (stack->started[i].within == ended)
            stack->started[i].within = WITHIN_ENDED;
}

void ranges_end(uint64_t handle, const struct payload *payload) {
    if (!(handle & ID_MASK) || (handle & ID_MASK) == LOST_ID)
        return;
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_RANGE_END);
    if (!recorder || !is_of_this_session(recorder, handle))
        return;
    uint64_t expected = handle;
    atomic_compare_exchange_strong(place_of(handle), &expected, 0);
    write_end(recorder, handle & ID_MASK, payload);
    if (LOAD(shared.has_tasks))
        outlast(recorder_ranges(recorder), handle);
    publish_if_main(recorder);
}

/* A task's range may be from another thread, and ranges inside it must still have larger ids. */
static uint64_t take_in(struct recorder *recorder, uint64_t handle) {
    struct range_counts *count = &recorder_ranges(recorder)->count;
    if (!is_of_this_session(recorder, handle))
        return 0;
    if ((handle & ID_MASK) >= count->next_id && (handle & ID_MASK) != LOST_ID)
        count->next_id = count->end_id;
    return handle;
}

uint64_t ranges_start_for_task(const struct event *event, uint64_t parent) {
    if (LOAD(shared.paused))
        return 0;
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_RANGE);
    if (!recorder)
        return 0;
    struct range_stack *stack = recorder_ranges(recorder);
    parent = take_in(recorder, parent);
    uint64_t in_use = own_task_range(stack);
    struct lineage lineage =
        new_range(stack, latest_started(stack, in_use), parent ? parent : in_use, in_use);
    bool written = write_event(recorder, RECORD_RANGE_BEGIN, lineage, event);
    return generation_bits(recorder) | (uint64_t)MIN(lineage.depth, PLACES - 1) << ID_BITS |
           (written ? lineage.id : LOST_ID);
}

static struct task_entry *add_task(uintptr_t task) {
    struct task_entry *bucket = bucket_of(task);
    if (!LOAD(shared.has_tasks))
        STORE(shared.has_tasks, true);
    for (size_t i = 0; i < BUCKET_TASKS; i++)
        if (!LOAD(bucket[i].task) &&
            atomic_compare_exchange_strong(&bucket[i].task, &(uintptr_t){0}, task))
            return &bucket[i];
    return NULL;
}

/* Returns false if there is no room. */
static bool set_task_range(uintptr_t task, uint64_t handle) {
    struct task_entry *entry = find_task(task);
    if (!entry && handle)
        entry = add_task(task);
    if (!entry)
        return !handle;
    STORE(entry->handle, handle);
    /* Release: whoever takes the entry next must not have its handle overwritten by ours. */
    if (!handle)
        atomic_store_explicit(&entry->task, 0, memory_order_release);
    return true;
}

void ranges_use_for_task(uint64_t handle, uintptr_t task, const uintptr_t *running) {
    struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (!recorder)
        return;
    recorder_ranges(recorder)->count.running_task = running;
    if (recorder_is_main_thread(recorder) &&
        (!LOAD(shared.main_thread) || LOAD(shared.main_running_task) != running)) {
        STORE(shared.has_tasks, true);
        STORE(shared.main_thread, pthread_self());
        STORE(shared.main_running_task, running);
    }
    bool had_room = !task || set_task_range(task, take_in(recorder, handle));
    recorder_leave(recorder);

    if (!had_room && !atomic_exchange(&told_of_full_bucket, true))
        recorder_diagnose(SEVERITY_WARNING, "too many tasks are in ranges at once, so the work of "
                                            "some is not attributed to theirs");
}

void ranges_instant(enum record_type type, const struct event *event) {
    if (LOAD(shared.paused))
        return;
    AUTO_LEAVE struct recorder *recorder = recorder_enter(record_loss_kind(type));
    if (recorder)
        write_event(recorder, type, (struct lineage){0}, event);
}
