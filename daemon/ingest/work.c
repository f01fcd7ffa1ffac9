#include "work.h"

#include "demangle.h"
#include "device/node_index.h"

#include <string.h>

enum kernel_sum {
    SUM_COUNT,
    SUM_TOTAL,
    SUM_LEAST,
    SUM_MOST
};

/* A key of the totals by kernel is a function's id, above that a process, and then its device. */
#define KEY_PROCESS_SHIFT 32
#define KEY_DEVICE_SHIFT 55

static struct cell site_of(struct trace *trace, uint32_t process, uint32_t tid,
                           const struct record_call *call, struct cell name) {
    uint32_t stack = call->type == RECORD_STACKED_CALL ? call->stack : 0;
    const uint32_t key[] = {
        tid,   (uint32_t)name.integer, (uint32_t)call->result, call->attribution,
        stack, stack ? process : 0};
    uint64_t hash = memo_hash(TABLE_SITES, key, sizeof(key));
    int64_t id = memo_recall(trace->memo, hash);
    if (id)
        return cell_integer(id);
    id = TRACE_ADD(trace, TABLE_SITES, hash, cell_integer(tid), name, cell_integer(call->result),
                   cell_integer(call->attribution));
    if (stack)
        WRITER_APPEND(trace->writer, TABLE_SITE_STACKS, cell_integer(id),
                      cell_integer(trace_row_id(process, stack)));
    return cell_integer(id);
}

HOT bool work_store_call(struct trace *trace, uint32_t process, uint32_t tid,
                         const struct record_call *call, struct cell name) {
    if (call->role >= CALL_ROLE_COUNT || call->attribution >= ATTRIBUTION_COUNT)
        return false;
    bool launch = call->role == CALL_LAUNCH;
    int64_t id = trace_row_id(process, call->correlation_id);
    int64_t range = (int64_t)(call->range_id & ID_MASK);
    struct cell site = site_of(trace, process, tid, call, name);
    struct cell *row =
        writer_next_row(trace->writer, launch ? TABLE_LAUNCHES : TABLE_CALLS, launch ? 5 : 8);
    *row++ = cell_integer(launch ? id : process);
    *row++ = trace_time(trace, call->start_ns);
    *row++ = trace_duration(trace, call->start_ns, call->end_ns);
    *row++ = site;
    *row++ = cell_unless(range, 0);
    if (launch) {
        range_totals_launch(trace->range_totals, id, range, call->attribution);
        return true;
    }
    *row++ = cell_integer((int64_t)(call->correlation_id & ID_MASK));
    *row++ = cell_integer(call->role);
    *row = cell_unless(call->stream, UNKNOWN_ID);
    return true;
}

/* A device's record and its first work come in either order. */
static void note_use(struct trace *trace, const struct origin *origin, uint8_t ordinal) {
    unsigned index = origin->devices[ordinal] - 1U;
    if (origin->has_work[ordinal] && index < 64)
        trace->gpus |= trace->listed_gpus & UINT64_C(1) << index;
}

void work_store_device(struct trace *trace, struct origin *origin,
                       const struct record_device *device, struct cell name) {
    uint32_t process = origin->process;
    if (device->device == UNKNOWN_DEVICE || origin->devices[device->device])
        return;
    char uuid[48] = "GPU";
    char *at = uuid + strlen(uuid);
    for (size_t i = 0; i < sizeof(device->uuid); i++)
        at += snprintf(at, 4, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                       device->uuid[i]);

    int index = node_index_of(uuid);
    if (index < 0) {
        trace_diagnose(trace, process, SEVERITY_WARNING, monotonic_ns(),
                       "%s has the process's own number for it, %u, because the daemon %s", uuid,
                       device->device,
                       index == -ENOSYS ? "cannot use NVML" : "does not find it through NVML");
        index = device->device;
    } else {
        trace->listed_gpus |= UINT64_C(1) << index;
    }
    origin->devices[device->device] = (uint8_t)(MIN(index, BUSY_UNKNOWN_DEVICE) + 1);
    note_use(trace, origin, device->device);
    WRITER_APPEND(trace->writer, TABLE_DEVICES, cell_integer(process), cell_integer(device->device),
                  cell_integer(index), trace_string(trace, uuid), name,
                  cell_unless(device->multiprocessors, 0));
}

static struct cell lane_of(struct trace *trace, struct origin *origin,
                           const struct record_work *work) {
    uint32_t process = origin->process;
    const uint32_t key[] = {process, work->device, work->context, work->stream};
    uint64_t hash = memo_hash(TABLE_LANES, key, sizeof(key));
    int64_t id = memo_recall(trace->memo, hash);
    if (id)
        return cell_integer(id);
    origin->has_work[work->device] = true;
    note_use(trace, origin, work->device);
    return cell_integer(TRACE_ADD(
        trace, TABLE_LANES, hash, cell_integer(process), cell_unless(work->device, UNKNOWN_DEVICE),
        cell_unless(work->context, UNKNOWN_ID), cell_unless(work->stream, UNKNOWN_ID)));
}

#define WORK_COLUMNS 6

/* Appends a row with the columns that all work has, and then `rest`. Returns its duration. */
INLINE int64_t store_work(struct trace *trace, struct origin *origin, enum table table,
                          const struct record_work *work, const struct cell *rest, size_t count) {
    int64_t start = trace_time(trace, work->start_ns).integer;
    int64_t duration_ns = trace_duration(trace, work->start_ns, work->end_ns).integer;
    struct cell lane = lane_of(trace, origin, work);
    struct cell *row = writer_next_row(trace->writer, table, WORK_COLUMNS + count);
    *row++ = cell_integer(start);
    *row++ = cell_integer(duration_ns);
    *row++ = lane;
    *row++ = cell_unless((int64_t)(work->correlation_id & ID_MASK), 0);
    *row++ = cell_unless(work->graph_id, 0);
    *row++ = work->graph_id && table != TABLE_GRAPHS ? cell_integer(work->graph_node) : NULL_CELL;
    for (size_t i = 0; i < count; i++)
        row[i] = rest[i];

    if (table != TABLE_ALLOCATIONS) {
        range_totals_work(trace->range_totals, trace_row_id(origin->process, work->correlation_id),
                          duration_ns);
        /* A device that was not named has 0, which becomes BUSY_UNKNOWN_DEVICE. */
        busy_add(trace->busy, (uint8_t)(origin->devices[work->device] - 1), start,
                 start + duration_ns);
    }
    return duration_ns;
}

#define STORE_WORK(trace, origin, table, work, ...)                            \
    store_work(trace, origin, table, work, (const struct cell[]){__VA_ARGS__}, \
               COUNT_CELLS(__VA_ARGS__))

static struct cell intern_text(struct trace *trace, const char *text) {
    return cell_integer(trace_intern_valid(trace, text, strlen(text)));
}

/* Not inlined, for the size of `demangled`. */
COLD static int64_t add_function(struct trace *trace, uint64_t hash, struct cell mangled_id) {
    AUTO_FREE char *mangled = writer_read_string(trace->writer, mangled_id.integer);
    if (!mangled)
        return 0;
    struct demangled demangled;
    demangle(mangled, &demangled);
    return TRACE_ADD(trace, TABLE_FUNCTIONS, hash, mangled_id, intern_text(trace, demangled.name),
                     intern_text(trace, demangled.short_name));
}

int64_t work_function(struct trace *trace, struct cell mangled_id) {
    uint64_t hash = memo_hash(TABLE_FUNCTIONS, &mangled_id.integer, sizeof(mangled_id.integer));
    int64_t id = memo_recall(trace->memo, hash);
    return id || mangled_id.type == CELL_NULL ? id : add_function(trace, hash, mangled_id);
}

static struct cell shape_of(struct trace *trace, int64_t function,
                            const struct record_kernel *kernel) {
    /* The launch's dimensions are the rest of the record, and the function is the hash's seed. */
    uint64_t hash = memo_hash((uint64_t)function << 8 | TABLE_SHAPES,
                              (const uint8_t *)kernel + sizeof(kernel->work),
                              sizeof(*kernel) - sizeof(kernel->work));
    int64_t id = memo_recall(trace->memo, hash);
    return cell_integer(id ? id
                           : TRACE_ADD(trace, TABLE_SHAPES, hash, cell_unless(function, 0),
                                       cell_integer(kernel->grid_x), cell_integer(kernel->grid_y),
                                       cell_integer(kernel->grid_z), cell_integer(kernel->block_x),
                                       cell_integer(kernel->block_y), cell_integer(kernel->block_z),
                                       cell_integer(kernel->registers),
                                       cell_integer(kernel->shared_bytes)));
}

HOT void work_store_kernel(struct trace *trace, struct origin *origin,
                           const struct record_kernel *kernel, struct cell name) {
    int64_t function = work_function(trace, name);
    struct cell shape = shape_of(trace, function, kernel);
    uint64_t duration_ns = (uint64_t)STORE_WORK(trace, origin, TABLE_KERNELS, &kernel->work, shape);

    if (tally_is_full(trace->kernel_totals))
        work_flush_totals(trace);
    uint64_t *sums =
        tally_sums(trace->kernel_totals, function | (int64_t)origin->process << KEY_PROCESS_SHIFT |
                                             (int64_t)kernel->work.device << KEY_DEVICE_SHIFT);
    sums[SUM_LEAST] = sums[SUM_COUNT]++ ? MIN(sums[SUM_LEAST], duration_ns) : duration_ns;
    sums[SUM_MOST] = MAX(sums[SUM_MOST], duration_ns);
    sums[SUM_TOTAL] += duration_ns;
}

void work_store_other(struct trace *trace, struct origin *origin,
                      const struct record_memory *memory) {
    const struct record_work *work = &memory->work;
    struct cell bytes = cell_integer((int64_t)MIN(memory->bytes, INT64_MAX));
    if (work->type == RECORD_MEMCPY)
        STORE_WORK(trace, origin, TABLE_MEMCPYS, work, bytes, cell_integer(memory->kind),
                   cell_integer(memory->src_memory), cell_integer(memory->dst_memory),
                   cell_unless(memory->src_device, UNKNOWN_DEVICE),
                   cell_unless(memory->dst_device, UNKNOWN_DEVICE));
    else if (work->type == RECORD_MEMSET)
        STORE_WORK(trace, origin, TABLE_MEMSETS, work, bytes, cell_integer(memory->value));
    else if (work->type == RECORD_ALLOCATION)
        STORE_WORK(trace, origin, TABLE_ALLOCATIONS, work, bytes, cell_integer(memory->kind),
                   cell_integer(memory->dst_memory), cell_integer((int64_t)memory->address));
    else
        store_work(trace, origin, TABLE_GRAPHS, work, NULL, 0);
}

void work_store_pending(struct trace *trace, struct origin *origin,
                        const struct record_unfinished *pending, struct cell name) {
    const struct record_work *work = &pending->work;
    struct cell launch = cell_integer(trace_row_id(origin->process, work->correlation_id));
    struct cell function = cell_unless(work_function(trace, name), 0);
    if (work->type == RECORD_TARGET) {
        WRITER_APPEND(trace->writer, TABLE_TARGETS, launch, function,
                      cell_unless(work->stream, UNKNOWN_ID));
        return;
    }
    struct cell lane = lane_of(trace, origin, work);
    WRITER_APPEND(trace->writer, TABLE_UNFINISHED, launch, lane,
                  cell_integer(pending->type_of_work), function);
}

void work_flush_totals(struct trace *trace) {
    for (size_t i = 0; i < trace->kernel_totals->count; i++) {
        const struct tally_entry *entry = &trace->kernel_totals->entries[i];
        int64_t below_device = entry->key % (INT64_C(1) << KEY_DEVICE_SHIFT);
        WRITER_APPEND(
            trace->writer, TABLE_KERNEL_TOTALS, cell_integer(below_device >> KEY_PROCESS_SHIFT),
            cell_integer(entry->key >> KEY_DEVICE_SHIFT), cell_integer((uint32_t)entry->key),
            cell_integer((int64_t)entry->sums[SUM_COUNT]),
            cell_integer((int64_t)entry->sums[SUM_TOTAL]),
            cell_integer((int64_t)entry->sums[SUM_LEAST]),
            cell_integer((int64_t)entry->sums[SUM_MOST]));
    }
    tally_empty(trace->kernel_totals);
}
