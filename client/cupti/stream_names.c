#include "stream_names.h"

#include "client.h"
#include "driver.h"
#include "recorder.h"

/* With more streams than fit, later names push out earlier ones. */
#define SLOTS 1024
#define PROBES 4

static struct named_stream {
    _Atomic(void *) unrecorded; /* the stream, until this session has its name */
    void *stream;               /* these three under client_lock */
    uint64_t driver_id;         /* tells it from a later stream at the same address */
    struct text *name;
} streams[SLOTS];
static atomic_bool any_named;

static struct named_stream *slot_for(const void *stream, size_t probe) {
    return &streams[(((uintptr_t)stream * HASH_FACTOR >> 32) + probe) % SLOTS];
}

void stream_names_set(void *stream, const struct text *name) {
    /* The default streams' handles are small numbers, which mean another stream in each context. */
    uint64_t driver_id;
    if ((uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD ||
        !driver_stream_id(stream, &driver_id))
        return;
    struct text *copy = text_copy(name);
    client_lock();
    struct named_stream *slot = slot_for(stream, 0);
    for (size_t probe = 1; probe < PROBES && slot->stream && slot->stream != stream; probe++)
        slot = slot_for(stream, probe);
    struct text *replaced = slot->name;
    slot->stream = stream;
    slot->driver_id = driver_id;
    slot->name = copy;
    slot->unrecorded = stream;
    any_named = true;
    client_unlock();
    free(replaced);
}

void stream_names_reset(void) {
    client_lock();
    for (size_t i = 0; i < SLOTS; i++)
        if (streams[i].stream)
            streams[i].unrecorded = streams[i].stream;
    client_unlock();
}

COLD static void record_name(struct named_stream *slot, CUcontext context, CUstream stream) {
    BORROW_THREAD();
    uint64_t driver_id;
    uint32_t id;
    /* During a capture there is no answer, and a later call asks again. */
    if (!driver_stream_id(stream, &driver_id))
        return;
    bool known = cupti.cuptiGetStreamIdEx(context, stream, 0, &id) == CUPTI_SUCCESS;
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    client_lock();
    if (slot->stream == stream) {
        if (recorder && known && slot->driver_id == driver_id)
            recorder_label(recorder, LABEL_STREAM, id, slot->name);
        slot->unrecorded = NULL;
    }
    client_unlock();
}

void stream_names_note_use(CUcontext context, CUstream stream) {
    for (size_t probe = 0; probe < PROBES && stream && any_named; probe++) {
        struct named_stream *slot = slot_for(stream, probe);
        /* Relaxed: record_name looks again under the lock. */
        if (atomic_load_explicit(&slot->unrecorded, memory_order_relaxed) == stream)
            record_name(slot, context, stream);
    }
}
