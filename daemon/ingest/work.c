#include "work.h"

#include "demangle.h"
#include "device/node_index.h"

#include <string.h>

#define CALL_COLUMNS(trace, tid, call, name)                                                      \
    trace_time(trace, (call)->start_ns), trace_duration(trace, (call)->start_ns, (call)->end_ns), \
        cell_integer(tid), (name), cell_integer((call)->result),                                  \
        cell_unless((int64_t)((call)->range_id & ID_MASK), 0), cell_integer((call)->attribution)

bool work_store_call(struct trace *trace, uint32_t process, uint32_t tid,
                     const struct record_call *call, struct cell name) {
    if (call->role >= CALL_ROLE_COUNT || call->attribution >= ATTRIBUTION_COUNT)
        return false;
    if (call->role == CALL_LAUNCH)
        WRITER_APPEND(trace->writer, TABLE_LAUNCHES,
                      cell_integer(trace_row_id(process, call->correlation_id)),
                      CALL_COLUMNS(trace, tid, call, name));
    else
        WRITER_APPEND(trace->writer, TABLE_CALLS, cell_integer(process),
                      CALL_COLUMNS(trace, tid, call, name),
                      cell_integer((int64_t)(call->correlation_id & ID_MASK)),
                      cell_integer(call->role), cell_unless(call->stream, UNKNOWN_ID));
    return true;
}

void work_store_device(struct trace *trace, uint32_t process, const struct record_device *device,
                       struct cell name) {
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
    }
    WRITER_APPEND(trace->writer, TABLE_DEVICES, cell_integer(process), cell_integer(device->device),
                  cell_integer(index), trace_string(trace, uuid), name);
}

static struct cell lane_of(struct trace *trace, uint32_t process, const struct record_work *work) {
    const struct cell lane[] = {cell_integer(process), cell_unless(work->device, UNKNOWN_DEVICE),
                                cell_unless(work->context, UNKNOWN_ID),
                                cell_unless(work->stream, UNKNOWN_ID)};
    return cell_integer(writer_intern(trace->writer, TABLE_LANES, lane, ARRAY_SIZE(lane)));
}

#define WORK_COLUMNS(trace, process, work)                                                        \
    trace_time(trace, (work)->start_ns), trace_duration(trace, (work)->start_ns, (work)->end_ns), \
        lane_of(trace, process, work),                                                            \
        cell_unless((int64_t)((work)->correlation_id & ID_MASK), 0),                              \
        cell_unless((work)->graph_id, 0),                                                         \
        (work)->graph_id ? cell_integer((work)->graph_node) : NULL_CELL

static struct cell intern_text(struct trace *trace, const char *text) {
    struct cell cell = cell_text(text);
    return cell_integer(writer_intern(trace->writer, TABLE_STRINGS, &cell, 1));
}

static struct cell function_of(struct trace *trace, struct cell mangled_id) {
    if (mangled_id.type == CELL_NULL)
        return NULL_CELL;
    int64_t id = writer_recall(trace->writer, TABLE_FUNCTIONS, &mangled_id, 1);
    if (id)
        return cell_integer(id);

    AUTO_FREE char *mangled = writer_read_string(trace->writer, mangled_id.integer);
    struct cell function[] = {mangled_id, mangled_id, mangled_id};
    if (mangled) {
        struct demangled demangled;
        demangle(mangled, &demangled);
        function[1] = intern_text(trace, demangled.name);
        function[2] = intern_text(trace, demangled.short_name);
    }
    id = writer_intern(trace->writer, TABLE_FUNCTIONS, function, ARRAY_SIZE(function));
    writer_remember(trace->writer, TABLE_FUNCTIONS, &mangled_id, 1, id);
    return cell_integer(id);
}

void work_store_kernel(struct trace *trace, uint32_t process, const struct record_kernel *kernel,
                       struct cell name) {
    const struct cell shape[] = {function_of(trace, name),          cell_integer(kernel->grid_x),
                                 cell_integer(kernel->grid_y),      cell_integer(kernel->grid_z),
                                 cell_integer(kernel->block_x),     cell_integer(kernel->block_y),
                                 cell_integer(kernel->block_z),     cell_integer(kernel->registers),
                                 cell_integer(kernel->shared_bytes)};
    int64_t shape_id = writer_intern(trace->writer, TABLE_SHAPES, shape, ARRAY_SIZE(shape));
    WRITER_APPEND(trace->writer, TABLE_KERNELS, WORK_COLUMNS(trace, process, &kernel->work),
                  cell_integer(shape_id));
}

void work_store_memory(struct trace *trace, uint32_t process, const struct record_memory *memory) {
    const struct record_work *work = &memory->work;
    struct cell bytes = cell_integer((int64_t)MIN(memory->bytes, INT64_MAX));
    if (work->type == RECORD_MEMCPY)
        WRITER_APPEND(trace->writer, TABLE_MEMCPYS, WORK_COLUMNS(trace, process, work), bytes,
                      cell_integer(memory->kind), cell_integer(memory->src_memory),
                      cell_integer(memory->dst_memory),
                      cell_unless(memory->src_device, UNKNOWN_DEVICE),
                      cell_unless(memory->dst_device, UNKNOWN_DEVICE));
    else if (work->type == RECORD_MEMSET)
        WRITER_APPEND(trace->writer, TABLE_MEMSETS, WORK_COLUMNS(trace, process, work), bytes,
                      cell_integer(memory->value));
    else
        WRITER_APPEND(trace->writer, TABLE_ALLOCATIONS, WORK_COLUMNS(trace, process, work), bytes,
                      cell_integer(memory->kind), cell_integer(memory->dst_memory),
                      cell_integer((int64_t)memory->address));
}
