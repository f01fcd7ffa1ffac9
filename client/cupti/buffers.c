#include "buffers.h"

#include "client.h"
#include "recorder.h"
#include "records.h"

#include <sys/queue.h>

/* On an H100, 1 KiB buffers added 2 us to each launch and 16 KiB ones 0.2 us, against 1 MiB. */
#define MIN_BYTES 512
#define MAX_BYTES 65536
/* Full-sized buffers are used again: fresh memory would cost the launching thread page faults. */
#define MAX_SPARE_BYTES (4 << 20)
#define TARGET_FILL_NS (100 * NS_PER_MS)

struct buffer {
    TAILQ_ENTRY(buffer) link;
    int64_t requested_ns;
    bool held;
    _Alignas(16) uint8_t records[];
};

static TAILQ_HEAD(, buffer) held = TAILQ_HEAD_INITIALIZER(held);   /* under client_lock, by age */
static TAILQ_HEAD(, buffer) spare = TAILQ_HEAD_INITIALIZER(spare); /* likewise, the warmest first */
static size_t spare_bytes;
static atomic_bool forcing;
static atomic_bool told_of_failure;

static size_t next_size(int64_t now_ns) {
    static __thread int64_t last_ns;
    static __thread int64_t last_bytes;
    int64_t wanted = last_bytes * TARGET_FILL_NS / MAX(now_ns - last_ns, 1);
    last_bytes = MIN(MAX(MIN(wanted, 2 * last_bytes), MIN_BYTES), MAX_BYTES) & ~INT64_C(15);
    last_ns = now_ns;
    return (size_t)last_bytes;
}

/* Changes the list, and leaves word in the pool of what would be lost if the process died now. */
static void update_held(struct buffer *added, struct buffer *removed) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(NOTHING_TO_LOSE);
    client_lock();
    if (added) {
        added->requested_ns = monotonic_ns();
        added->held = true;
        TAILQ_INSERT_TAIL(&held, added, link);
    }
    if (removed && removed->held) {
        removed->held = false;
        TAILQ_REMOVE(&held, removed, link);
    }
    if (recorder)
        recorder_pool(recorder)->undelivered_since_ns =
            TAILQ_EMPTY(&held) ? 0 : TAILQ_FIRST(&held)->requested_ns;
    client_unlock();
}

static struct buffer *take_spare(void) {
    client_lock();
    struct buffer *buffer = TAILQ_FIRST(&spare);
    if (buffer) {
        TAILQ_REMOVE(&spare, buffer, link);
        spare_bytes -= MAX_BYTES;
    }
    client_unlock();
    return buffer;
}

static bool keep_spare(struct buffer *buffer) {
    client_lock();
    bool wanted = spare_bytes < MAX_SPARE_BYTES;
    if (wanted) {
        TAILQ_INSERT_HEAD(&spare, buffer, link);
        spare_bytes += MAX_BYTES;
    }
    client_unlock();
    return wanted;
}

/* Without memory there is nothing for it but to decline; CUPTI then counts what it drops. */
static void CUPTIAPI on_request(uint8_t **records, size_t *size, size_t *max_records) {
    size_t bytes = next_size(monotonic_ns());
    struct buffer *buffer = bytes == MAX_BYTES ? take_spare() : NULL;
    if (!buffer)
        buffer = malloc(sizeof(*buffer) + bytes);
    *records = buffer ? buffer->records : NULL;
    *size = buffer ? bytes : 0;
    *max_records = 0;
    update_held(buffer, NULL);
}

static void CUPTIAPI on_complete(CUcontext context, uint32_t stream, uint8_t *records, size_t size,
                                 size_t valid_bytes) {
    if (!records)
        return;
    struct buffer *buffer = (struct buffer *)(records - offsetof(struct buffer, records));
    if (valid_bytes)
        records_decode(records, valid_bytes, buffer->requested_ns, forcing);
    update_held(NULL, buffer);
    if (size != MAX_BYTES || !keep_spare(buffer))
        free(buffer);
}

bool buffers_register(void) {
    return library_check(cupti.cuptiActivityRegisterCallbacks(on_request, on_complete),
                         "cuptiActivityRegisterCallbacks");
}

/* These calls are made many times a second; one report a session is enough. */
static bool check_once(CUptiResult result, const char *call) {
    if (result != CUPTI_SUCCESS && !atomic_exchange(&told_of_failure, true))
        library_check(result, call);
    return result == CUPTI_SUCCESS;
}

/* Reading the count resets it. */
static size_t take_dropped(void) {
    size_t dropped = 0;
    CUptiResult result = cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);
    return check_once(result, "cuptiActivityGetNumDroppedRecords") ? dropped : 0;
}

void buffers_begin(void) {
    told_of_failure = false;
    take_dropped();
    update_held(NULL, NULL);
}

static void flush(uint32_t flags) {
    check_once(cupti.cuptiActivityFlushAll(flags), "cuptiActivityFlushAll");
    recorder_lose(LOSS_DEVICE_RECORD, REASON_CUPTI_DROPPED, take_dropped());
}

void buffers_flush(void) {
    flush(0);
}

void buffers_force(void) {
    forcing = true;
    flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    forcing = false;
}

void buffers_abandon(void) {
    struct buffer *buffer;
    while ((buffer = take_spare()))
        free(buffer);
    /* These are not freed: a CUPTI that has failed may yet write to them. */
    client_lock();
    TAILQ_FOREACH (buffer, &held, link)
        buffer->held = false;
    TAILQ_INIT(&held);
    client_unlock();
    update_held(NULL, NULL);
}

int64_t buffers_held_since_ns(void) {
    client_lock();
    int64_t since_ns = TAILQ_EMPTY(&held) ? 0 : TAILQ_FIRST(&held)->requested_ns;
    client_unlock();
    return since_ns;
}
