#include "recorder.h"

#include "backpressure.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define QUIESCE_NS (500 * NS_PER_MS)
/* A thousand times longer than a store stays hidden from other cores. */
#define STORES_SETTLE_NS NS_PER_MS

_Alignas(64) _Atomic uint32_t recorder_current_generation;
__thread struct recorder *recorder_own;

static struct pool *mapped_pool; /* outlasts client.pool in a child, which has to unmap it */

static _Atomic uint64_t missed[LOSS_KIND_COUNT]; /* by threads that have no recorder */
static LIST_HEAD(, recorder) recorders;          /* under client_lock */
static pthread_key_t thread_end_key;
static bool have_key;
static bool has_straggler;

static __thread bool creating;

static void on_thread_end(void *pointer) {
    struct recorder *recorder = pointer;
    recorder->busy = true;
    if (client.pool && recorder->generation == recorder_current_generation)
        pool_writer_end(&recorder->writer);
    recorder->busy = false;
    recorder_own = NULL;
    client_lock();
    LIST_REMOVE(recorder, link);
    client_unlock();
    free(recorder->stacker);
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
    recorder_own = recorder;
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

struct recorder *recorder_enter_slowly(enum loss_kind at_stake) {
    struct recorder *recorder = recorder_own ? recorder_own : create_own();
    if (!recorder) {
        if (at_stake != NOTHING_TO_LOSE)
            missed[at_stake]++;
        return NULL;
    }
    bool interrupting = recorder->busy;
    struct pool *pool = recorder_mark_busy(recorder);
    if (interrupting) {
        if (pool && at_stake != NOTHING_TO_LOSE)
            pool_lose(pool, at_stake, REASON_NOT_RECORDABLE, 1);
        return NULL;
    }
    if (!pool) {
        recorder_leave(recorder);
        return NULL;
    }
    uint32_t generation = recorder_current_generation;
    if (recorder->generation != generation || recorder->writer.pool != pool)
        join_session(recorder, pool, generation);
    return recorder;
}

static union record *reserve(struct recorder *recorder, uint32_t count, uint32_t spare) {
    union record *place = pool_writer_reserve(&recorder->writer, count, spare);
    return place || !backpressure_wait_for_room(&recorder->writer)
               ? place
               : pool_writer_next(&recorder->writer);
}

uint16_t recorder_send_name(struct recorder *recorder, uint16_t slot, struct text text) {
    if (recorder->slot_hashes[slot] && !recorder->slot_hashes[slot ^ 1])
        slot ^= 1;
    uint32_t cells = 1 + record_text_cells(text.length);
    union record *record = reserve(recorder, cells, recorder_spare(recorder, RECORD_NAME));
    if (!record) {
        recorder->name_missing = true;
        return 0;
    }
    record->name = (struct record_name){RECORD_NAME, text.truncated, slot, text.length};
    memcpy(record + 1, text.bytes, text.length);
    pool_writer_publish(&recorder->writer, cells);
    recorder->slot_hashes[slot] = text.hash | 1;
    return slot;
}

union record *recorder_claim_slowly(struct recorder *recorder, enum record_type type) {
    /* An end is worth having without its payload. */
    if (recorder->name_missing && type == RECORD_RANGE_END)
        pool_lose(recorder->writer.pool, LOSS_METADATA, REASON_POOL_FULL, 1);
    union record *place = !recorder->name_missing || type == RECORD_RANGE_END
                              ? reserve(recorder, 1, recorder_spare(recorder, type))
                              : NULL;
    recorder->name_missing = false;
    if (!place)
        pool_lose(recorder->writer.pool, record_loss_kind(type), REASON_POOL_FULL, 1);
    return place;
}

bool recorder_write(struct recorder *recorder, const union record *record) {
    union record *place = recorder_claim(recorder, record->type);
    if (!place)
        return false;
    *place = *record;
    recorder_publish(recorder);
    return true;
}

void recorder_label(struct recorder *recorder, enum label_subject subject, uint32_t key,
                    const struct text *name) {
    union record record = {
        .label = {RECORD_LABEL, subject, recorder_name(recorder, NAME_MAIN, name), key}};
    recorder_write(recorder, &record);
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

void recorder_clear_flags(uint32_t pool_flags) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (recorder)
        recorder->writer.pool->flags &= ~pool_flags;
}

void recorder_set_undelivered(int64_t since_ns) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    if (recorder)
        recorder->writer.pool->undelivered_since_ns = since_ns;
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

bool recorder_has_straggler(void) {
    return has_straggler;
}

void recorder_open(struct pool *pool) {
    has_straggler = has_straggler && any_thread_is_busy();
    if (!have_key)
        have_key = pthread_key_create(&thread_end_key, on_thread_end) == 0;
    for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
        missed[kind] = 0;
    recorder_current_generation++;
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

static void free_stackers(void) {
    struct recorder *recorder;
    client_lock();
    LIST_FOREACH (recorder, &recorders, link) {
        free(recorder->stacker);
        recorder->stacker = NULL;
    }
    client_unlock();
}

void recorder_close(void) {
    struct pool *pool = atomic_exchange(&client.pool, NULL);
    if (!pool)
        return;
    mapped_pool = NULL;
    /* See recorder_mark_busy. This thread takes no signals, so the nap is whole. */
    nap_ns(STORES_SETTLE_NS);
    count_missed(pool);
    int64_t deadline_ns = monotonic_ns() + QUIESCE_NS;
    while (any_thread_is_busy()) {
        /* A thread held in mid-write, by a debugger say, keeps the mapping for good. */
        if (monotonic_ns() > deadline_ns) {
            has_straggler = true;
            return;
        }
        nap_ns(100 * NS_PER_US);
    }
    pool_unmap(pool);
    free_stackers();
}

void recorder_after_fork(void) {
    /* A fork from a signal handler may return into a write. */
    if (mapped_pool && !(recorder_own && recorder_own->busy))
        pool_unmap(mapped_pool);
    mapped_pool = NULL;
    LIST_INIT(&recorders);
    if (recorder_own)
        LIST_INSERT_HEAD(&recorders, recorder_own, link);
}
