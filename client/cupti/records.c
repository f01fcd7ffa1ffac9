#include "records.h"

#include "client.h"
#include "clock.h"
#include "recorder.h"
#include "skew.h"
#include "window.h"

#define MAX_PRESUMED 256

/* What a reader takes from CUPTI's record, beyond what it puts straight into ours. */
struct decoded {
    union record record;
    const char *name;
    uint64_t start;
    uint64_t end;
    uint32_t correlation_id;
};

static uint8_t device_number(uint32_t id) {
    return (uint8_t)MIN(id, UNKNOWN_DEVICE);
}

/* The readers use CUDA 12.0's structs. Later ones, up to 13.5, only add fields at the end, as
 * tests/languages/test_cupti_abi.py checks. */
#define READ_WORK(out, TYPE, from)                                     \
    do {                                                               \
        (out)->record.work.type = (TYPE);                              \
        (out)->record.work.device = device_number((from)->deviceId);   \
        (out)->record.work.context = (from)->contextId;                \
        (out)->record.work.stream = (from)->streamId;                  \
        (out)->record.work.graph_id = (from)->graphId;                 \
        (out)->record.work.graph_node = (uint32_t)(from)->graphNodeId; \
        (out)->start = (from)->start;                                  \
        (out)->end = (from)->end;                                      \
        (out)->correlation_id = (from)->correlationId;                 \
    } while (0)

#define READ_COPY(out, from)                               \
    do {                                                   \
        READ_WORK(out, RECORD_MEMCPY, from);               \
        (out)->record.memory.kind = (from)->copyKind;      \
        (out)->record.memory.src_memory = (from)->srcKind; \
        (out)->record.memory.dst_memory = (from)->dstKind; \
        (out)->record.memory.bytes = (from)->bytes;        \
    } while (0)

static void read_kernel(const void *activity, struct decoded *out) {
    const CUpti_ActivityKernel9 *from = activity;
    struct record_kernel *kernel = &out->record.kernel;
    READ_WORK(out, RECORD_KERNEL, from);
    out->name = from->name;
    kernel->grid_x = (uint32_t)from->gridX;
    kernel->grid_y = (uint16_t)from->gridY;
    kernel->grid_z = (uint16_t)from->gridZ;
    kernel->block_x = (uint16_t)from->blockX;
    kernel->block_y = (uint16_t)from->blockY;
    kernel->block_z = (uint16_t)from->blockZ;
    kernel->registers = from->registersPerThread;
    kernel->shared_bytes = (uint32_t)from->staticSharedMemory + (uint32_t)from->dynamicSharedMemory;
}

static void read_copy(const void *activity, struct decoded *out) {
    const CUpti_ActivityMemcpy5 *from = activity;
    READ_COPY(out, from);
    uint8_t kind = from->copyKind;
    bool from_host = kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD ||
                     kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOA ||
                     kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
    bool to_host = kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ||
                   kind == CUPTI_ACTIVITY_MEMCPY_KIND_ATOH ||
                   kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
    out->record.memory.src_device = from_host ? UNKNOWN_DEVICE : out->record.work.device;
    out->record.memory.dst_device = to_host ? UNKNOWN_DEVICE : out->record.work.device;
}

static void read_peer_copy(const void *activity, struct decoded *out) {
    const CUpti_ActivityMemcpyPtoP4 *from = activity;
    READ_COPY(out, from);
    out->record.memory.src_device = device_number(from->srcDeviceId);
    out->record.memory.dst_device = device_number(from->dstDeviceId);
}

static void read_memset(const void *activity, struct decoded *out) {
    const CUpti_ActivityMemset4 *from = activity;
    READ_WORK(out, RECORD_MEMSET, from);
    out->record.memory.dst_memory = (uint8_t)from->memoryKind;
    out->record.memory.bytes = from->bytes;
    out->record.memory.value = from->value;
}

static void read_allocation(const void *activity, struct decoded *out) {
    const CUpti_ActivityMemory3 *from = activity;
    out->record.memory =
        (struct record_memory){.work = {RECORD_ALLOCATION, device_number(from->deviceId),
                                        .context = from->contextId, .stream = from->streamId},
                               .kind = (uint8_t)from->memoryOperationType,
                               .dst_memory = (uint8_t)from->memoryKind,
                               .bytes = from->bytes,
                               .address = from->address};
    out->start = from->timestamp;
    out->end = from->timestamp;
    out->correlation_id = from->correlationId;
}

static void read_graph(const void *activity, struct decoded *out) {
    const CUpti_ActivityGraphTrace *from = activity;
    out->record.work = (struct record_work){RECORD_GRAPH, device_number(from->deviceId),
                                            .context = from->contextId, .stream = from->streamId,
                                            .graph_id = from->graphId};
    out->start = from->start;
    out->end = from->end;
    out->correlation_id = from->correlationId;
}

/* Copies and memsets come first: CUPTI 13.0 is reported to leak GPU memory in graphs if kernels
 * are on without them. */
static const struct family {
    CUpti_ActivityKind kind;
    enum loss_kind loss;
    const char *enabling;
    void (*read)(const void *activity, struct decoded *out);
} families[] = {
    {CUPTI_ACTIVITY_KIND_MEMCPY, LOSS_MEMCPY, "cuptiActivityEnable(MEMCPY)", read_copy},
    {CUPTI_ACTIVITY_KIND_MEMCPY2, LOSS_MEMCPY, "cuptiActivityEnable(MEMCPY2)", read_peer_copy},
    {CUPTI_ACTIVITY_KIND_MEMSET, LOSS_MEMSET, "cuptiActivityEnable(MEMSET)", read_memset},
    {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, LOSS_KERNEL, "cuptiActivityEnable(CONCURRENT_KERNEL)",
     read_kernel},
    {CUPTI_ACTIVITY_KIND_MEMORY2, LOSS_ALLOCATION, "cuptiActivityEnable(MEMORY2)", read_allocation},
    {CUPTI_ACTIVITY_KIND_GRAPH_TRACE, LOSS_GRAPH, "cuptiActivityEnable(GRAPH_TRACE)", read_graph},
};

/* The last is on only by choice, and then takes the place of the records of a graph's nodes. */
#define WHOLE_GRAPHS (ARRAY_SIZE(families) - 1)

static bool enabled[ARRAY_SIZE(families)];

/* Under client_lock; the count is also read without it, to keep the usual case cheap. */
static struct presumed {
    uint32_t context;
    uint32_t stream;
    uint64_t correlation_id;
} presumed[MAX_PRESUMED];
static _Atomic size_t presumed_count;

static bool enable(size_t i) {
    if (!enabled[i])
        enabled[i] =
            library_check(cupti.cuptiActivityEnable(families[i].kind), families[i].enabling);
    return enabled[i];
}

void records_enable(void) {
    for (size_t i = 0; i < WHOLE_GRAPHS; i++) {
        if (!enable(i))
            recorder_gap(families[i].loss, REASON_CUPTI_FAILED, monotonic_ns(), 0);
    }
}

void records_choose_graphs(bool whole, bool from_first_call) {
    static bool ever_whole;
    if (ever_whole && !enabled[WHOLE_GRAPHS]) {
        recorder_diagnose(SEVERITY_WARNING,
                          "graphs may be missing: CUPTI has failed since it timed them whole, and "
                          "may not report them again in this process");
        recorder_gap(LOSS_GRAPH, REASON_CUPTI_FAILED, monotonic_ns(), 0);
    } else if (whole && library_version() < FIRST_VERSION_OF_CUDA_13)
        recorder_diagnose(SEVERITY_WARNING,
                          "graphs are timed by node: --graphs whole needs the CUPTI of CUDA 13, "
                          "since that of 12 leaves some graph launches without times");
    else if (whole && from_first_call)
        ever_whole = enable(WHOLE_GRAPHS);
    else if (whole && !enabled[WHOLE_GRAPHS])
        recorder_diagnose(SEVERITY_WARNING,
                          "graphs are timed by node: CUPTI crashes on a whole graph that was made "
                          "before it started, so --graphs whole needs gpuctl run, or a session "
                          "that begins before CUDA does with libgpud.so in CUDA_INJECTION64_PATH");
    else if (!whole && enabled[WHOLE_GRAPHS])
        recorder_diagnose(SEVERITY_WARNING,
                          "graphs are timed whole, and their kernels are not in the trace: an "
                          "earlier session asked for that, and it lasts until the process ends");
}

bool records_graphs_are_whole(void) {
    return enabled[WHOLE_GRAPHS];
}

bool records_all_enabled(void) {
    return !memchr(enabled, false, WHOLE_GRAPHS);
}

static bool ever_disabled;

bool records_were_ever_disabled(void) {
    return ever_disabled;
}

void records_disable(void) {
    ever_disabled = true;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        if (enabled[i])
            cupti.cuptiActivityDisable(families[i].kind);
}

void records_forget_enabled(void) {
    memset(enabled, 0, sizeof(enabled));
    presumed_count = 0;
}

static void presume_running(const struct record_work *work) {
    client_lock();
    size_t i = 0;
    while (i < presumed_count && presumed[i].stream != work->stream)
        i++;
    if (i == presumed_count && i < MAX_PRESUMED)
        presumed[presumed_count++] = (struct presumed){work->context, work->stream, 0};
    if (i < MAX_PRESUMED)
        presumed[i].correlation_id = MAX(presumed[i].correlation_id, work->correlation_id);
    client_unlock();
}

/* `later` is work that has ended, or NULL for everything in the context. */
static void presume_ended(uint32_t context, const struct record_work *later) {
    if (!presumed_count)
        return;
    client_lock();
    for (size_t i = presumed_count; i > 0; i--) {
        struct presumed *entry = &presumed[i - 1];
        if (entry->context == context &&
            (!later ||
             (entry->stream == later->stream && entry->correlation_id < later->correlation_id)))
            *entry = presumed[--presumed_count];
    }
    client_unlock();
}

bool records_any_presumed_running(void) {
    return presumed_count > 0;
}

COLD void records_context_synchronised(uint32_t context) {
    presume_ended(context, NULL);
}

struct decoding {
    struct recorder *recorder; /* NULL between sessions, which have no windows */
    struct clock_map clock;
    struct windows windows;
    int64_t requested_ns;
    bool forced;
};

static void keep(struct decoding *decoding, const struct family *family, struct decoded *decoded) {
    struct record_work *work = &decoded->record.work;
    work->correlation_id = window_widen(decoded->correlation_id);
    bool timed = decoded->start != 0 && decoded->end != 0;
    if (!timed && decoding->forced)
        presume_running(work);
    else if (work->type != RECORD_ALLOCATION)
        presume_ended(work->context, work);
    if (timed) {
        work->start_ns = clock_convert(&decoding->clock, decoded->start, decoding->requested_ns);
        int64_t end_ns = clock_convert(&decoding->clock, decoded->end, work->start_ns);
        work->end_ns = MAX(end_ns, work->start_ns);
    }
    if (!windows_admit(&decoding->windows, work->correlation_id, work->start_ns))
        return;
    /* Within a session, a signal handler has interrupted this thread's recording, and called exit.
     */
    if (!decoding->recorder) {
        recorder_lose(family->loss, REASON_NOT_RECORDABLE, 1);
        return;
    }
    if (!timed) {
        pool_lose(recorder_pool(decoding->recorder), family->loss,
                  decoding->forced ? REASON_UNFINISHED : REASON_CUPTI_DROPPED, 1);
        if (!decoding->forced)
            return;
        decoded->record.unfinished.type_of_work = work->type;
        work->type = RECORD_UNFINISHED;
    } else if (work->type != RECORD_ALLOCATION) {
        /* An allocation is timed on the host. */
        skew_correct(work);
    }
    /* The name is hashed each time: its address can be reused when modules are reloaded. */
    struct text name = text_of(decoded->name);
    work->name = recorder_name(decoding->recorder, NAME_MAIN, &name);
    recorder_write(decoding->recorder, &decoded->record);
}

static atomic_bool ignoring;

void records_ignore(bool ignore) {
    ignoring = ignore;
}

void records_decode(uint8_t *buffer, size_t valid_bytes, int64_t requested_ns, bool forced) {
    if (ignoring)
        return;
    struct decoding decoding = {.requested_ns = requested_ns, .forced = forced};
    clock_read(&decoding.clock);
    window_snapshot(&decoding.windows);
    decoding.recorder = recorder_enter(NOTHING_TO_LOSE);

    CUpti_Activity *activity = NULL;
    CUptiResult result;
    while ((result = cupti.cuptiActivityGetNextRecord(buffer, valid_bytes, &activity)) ==
           CUPTI_SUCCESS) {
        for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
            if (families[i].kind != activity->kind)
                continue;
            struct decoded decoded = {0};
            families[i].read(activity, &decoded);
            keep(&decoding, &families[i], &decoded);
        }
    }
    recorder_leave_pointer(&decoding.recorder);

    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
        library_check(result, "cuptiActivityGetNextRecord");
        recorder_gap(LOSS_DEVICE_RECORD, REASON_CUPTI_FAILED, requested_ns, monotonic_ns());
    }
}
