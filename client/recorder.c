#include "recorder.h"

#include "client.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/syscall.h>

#define SPARE_FOR_ENDS 64
#define QUIESCE_NS (500 * NS_PER_MS)

struct recorder {
    atomic_bool busy;
    bool name_missing;
    bool is_main;
    uint32_t generation;
    struct pool_writer writer;
    LIST_ENTRY(recorder) link;
    uint64_t slot_hashes[NAME_SLOTS];
    struct range_stack ranges;
};

static const struct {
    uint16_t first;
    uint16_t count; /* a power of two */
} role_slots[] = {
    [NAME_MAIN] = {2, 2048},
    [NAME_DOMAIN] = {2050, 64},
    [NAME_CATEGORY] = {2114, 64},
    [NAME_PAYLOAD] = {2178, 64},
};

static struct pool *mapped_pool; /* outlasts client.pool in a child, which has to unmap it */
static _Atomic uint32_t current_generation;
static _Atomic uint64_t missed[LOSS_KIND_COUNT]; /* by threads that have no recorder */
static LIST_HEAD(, recorder) recorders;          /* under client_lock */
static pthread_key_t thread_end_key;
static bool have_key;
static __thread struct recorder *own;
static __thread bool creating;

static void on_thread_end(void *pointer) {
    struct recorder *recorder = pointer;
    recorder->busy = true;
    if (client.pool && recorder->generation == current_generation)
        pool_writer_end(&recorder->writer);
    recorder->busy = false;
    own = NULL;
    client_lock();
    LIST_REMOVE(recorder, link);
    client_unlock();
    free(recorder);
}

static struct recorder *create_own(void) {
    if (creating)
        return NULL;
    creating = true;
    int saved_errno = errno;
    struct recorder *recorder = have_key ? calloc(1, sizeof(*recorder)) : NULL;
    if (recorder) {
        client_lock();
        LIST_INSERT_HEAD(&recorders, recorder, link);
        client_unlock();
        pthread_setspecific(thread_end_key, recorder);
    }
    own = recorder;
    errno = saved_errno;
    creating = false;
    return recorder;
}

static void join_session(struct recorder *recorder, struct pool *pool, uint32_t generation) {
    pid_t tid = (pid_t)syscall(SYS_gettid);
    if (recorder->generation)
        memset(recorder->slot_hashes, 0, sizeof(recorder->slot_hashes));
    recorder->generation = generation;
    recorder->is_main = tid == getpid();
    recorder->name_missing = false;
    recorder->writer = (struct pool_writer){.pool = pool, .tid = (uint32_t)tid};
    recorder->ranges.count = (struct range_counts){0};

    char name[16] = "";
    prctl(PR_GET_NAME, name);
    struct text text = text_of(name);
    recorder_label(recorder, LABEL_THREAD_SYSTEM, (uint32_t)tid, &text);
}

struct recorder *recorder_enter(enum loss_kind at_stake) {
    if (!atomic_load_explicit(&client.pool, memory_order_acquire))
        return NULL;
    struct recorder *recorder = own ? own : create_own();

    if (!recorder) {
        if (at_stake != NOTHING_TO_LOSE)
            missed[at_stake]++;
        return NULL;
    }

    /* Sequentially consistent, like recorder_close's store and load in the opposite order: either
     * we see that the pool is gone, or it sees that we are busy. */
    bool interrupting = atomic_exchange(&recorder->busy, true);
    struct pool *pool = client.pool;
    if (interrupting) {
        if (pool && at_stake != NOTHING_TO_LOSE)
            pool_lose(pool, at_stake, REASON_NOT_RECORDABLE, 1);
        return NULL;
    }
    if (!pool) {
        recorder_leave(recorder);
        return NULL;
    }
    uint32_t generation = current_generation;
    if (recorder->generation != generation || recorder->writer.pool != pool)
        join_session(recorder, pool, generation);
    return recorder;
}

void recorder_leave(struct recorder *recorder) {
    /* Release: our writes to the pool come before it is unmapped. */
    atomic_store_explicit(&recorder->busy, false, memory_order_release);
}

static union record *reserve(struct recorder *recorder, uint32_t count) {
    /* One more than is open, for the range whose beginning this may be. */
    uint32_t spare = MIN(recorder->ranges.count.pushed + 1, SPARE_FOR_ENDS);
    return pool_writer_reserve(&recorder->writer, count, spare);
}

uint16_t recorder_name(struct recorder *recorder, enum name_role role, const struct text *text) {
    if (!text || !text->bytes)
        return 0;

    /* A text may live in either of two neighbouring slots. */
    uint64_t hash = text->hash | 1;
    uint16_t slot = role_slots[role].first + (text->hash & (role_slots[role].count - 1U));
    if (recorder->slot_hashes[slot] == hash)
        return slot;
    if (recorder->slot_hashes[slot ^ 1] == hash)
        return slot ^ 1;
    if (recorder->slot_hashes[slot] && !recorder->slot_hashes[slot ^ 1])
        slot ^= 1;

    uint32_t cells = 1 + record_text_cells(text->length);
    union record *record = reserve(recorder, cells);
    if (!record) {
        recorder->name_missing = true;
        return 0;
    }
    record->name = (struct record_name){RECORD_NAME, text->truncated, slot, text->length};
    memcpy(record + 1, text->bytes, text->length);
    pool_writer_publish(&recorder->writer, cells);
    recorder->slot_hashes[slot] = hash;
    return slot;
}

bool recorder_write(struct recorder *recorder, const union record *record) {
    union record *place = NULL;
    if (record->type == RECORD_RANGE_END) {
        /* An end is worth having without its payload. */
        if (recorder->name_missing)
            pool_lose(recorder->writer.pool, LOSS_METADATA, REASON_POOL_FULL, 1);
        place = pool_writer_reserve(&recorder->writer, 1, 0);
    } else if (!recorder->name_missing) {
        place = reserve(recorder, 1);
    }
    recorder->name_missing = false;
    if (!place) {
        pool_lose(recorder->writer.pool, record_loss_kind(record->type), REASON_POOL_FULL, 1);
        return false;
    }
    *place = *record;
    pool_writer_publish(&recorder->writer, 1);
    return true;
}

void recorder_label(struct recorder *recorder, enum label_subject subject, uint32_t key,
                    const struct text *name) {
    union record record = {
        .label = {RECORD_LABEL, subject, recorder_name(recorder, NAME_MAIN, name), key}};
    recorder_write(recorder, &record);
}

struct pool *recorder_pool(struct recorder *recorder) {
    return recorder->writer.pool;
}

struct range_stack *recorder_ranges(struct recorder *recorder) {
    return &recorder->ranges;
}

bool recorder_is_main_thread(const struct recorder *recorder) {
    return recorder->is_main;
}

uint32_t recorder_generation(const struct recorder *recorder) {
    return recorder->generation;
}

void recorder_diagnose(enum severity severity, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (!recorder)
        return;
    struct text text = text_of(message);
    union record record = {.diagnostic = {RECORD_DIAGNOSTIC, severity,
                                          recorder_name(recorder, NAME_MAIN, &text),
                                          monotonic_ns()}};
    recorder_write(recorder, &record);
}

void recorder_gap(enum loss_kind kind, enum loss_reason reason, int64_t start_ns, int64_t end_ns) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (recorder)
        recorder_write(recorder,
                       &(union record){.gap = {RECORD_GAP, kind, reason, start_ns, end_ns}});
}

void recorder_lose(enum loss_kind kind, enum loss_reason reason, uint64_t count) {
    AUTO_LEAVE struct recorder *recorder = count ? recorder_enter(kind) : NULL;
    if (recorder)
        pool_lose(recorder->writer.pool, kind, reason, count);
}

void recorder_set_flags(uint32_t pool_flags) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (recorder)
        recorder->writer.pool->flags |= pool_flags;
}

void recorder_set_undelivered(int64_t since_ns) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (recorder)
        recorder->writer.pool->undelivered_since_ns = since_ns;
}

void recorder_open(struct pool *pool) {
    if (!have_key)
        have_key = pthread_key_create(&thread_end_key, on_thread_end) == 0;
    for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
        missed[kind] = 0;
    current_generation++;
    mapped_pool = pool;
    client.pool = pool;
}

static void count_missed(struct pool *pool) {
    for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
        if (missed[kind])
            pool_lose(pool, kind, REASON_NOT_RECORDABLE, atomic_exchange(&missed[kind], 0));
}

void recorder_tick(void) {
    struct pool *pool = client.pool;
    if (pool)
        count_missed(pool);
}

static bool any_thread_is_busy(void) {
    bool busy = false;
    struct recorder *recorder;
    client_lock();
    LIST_FOREACH (recorder, &recorders, link)
        busy |= recorder->busy;
    client_unlock();
    return busy;
}

void recorder_close(void) {
    struct pool *pool = atomic_exchange(&client.pool, NULL);
    if (!pool)
        return;
    mapped_pool = NULL;
    count_missed(pool);
    int64_t deadline_ns = monotonic_ns() + QUIESCE_NS;
    while (any_thread_is_busy()) {
        /* A thread held in mid-write, by a debugger say, keeps the mapping for good. */
        if (monotonic_ns() > deadline_ns)
            return;
        nap_ns(100 * NS_PER_US);
    }
    pool_unmap(pool);
}

void recorder_after_fork(void) {
    /* A fork from a signal handler may return into a write. */
    if (mapped_pool && !(own && own->busy))
        pool_unmap(mapped_pool);
    mapped_pool = NULL;
    LIST_INIT(&recorders);
    if (own)
        LIST_INSERT_HEAD(&recorders, own, link);
}
