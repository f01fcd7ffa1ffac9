#include "source.h"

#include "cpu_use.h"
#include "inspection_rows.h"
#include "pool_reader.h"
#include "stack_rows.h"
#include "units.h"
#include "work.h"

#define MAX_EARLY_ENDS 65536
#define MAX_DIAGNOSTICS 1000

/* A start/end range can end on another thread, whose chunk we may read first. The beginning was
 * published before the end was, so the next read that leaves nothing behind finds it. */
struct early_end {
    int64_t id;
    int64_t time;
    int64_t payload_string; /* if the payload is text */
    struct cell payload;
};

struct early_ends {
    size_t count;
    size_t capacity;
    struct early_end *list;
};

struct source {
    struct trace *trace;
    struct origin origin;
    struct allowance *allowance;
    struct pool_reader *reader;
    struct cpu_use *cpu_use; /* may be NULL */
    uint32_t last_caller;
    int64_t last_read_ns;
    uint64_t reported[LOSS_KIND_COUNT][LOSS_REASON_COUNT]; /* of the pool's counts */
    uint64_t dropped[LOSS_KIND_COUNT][LOSS_REASON_COUNT];  /* here, and not reported yet */
    struct early_ends early;
    uint64_t stray_ends;
    uint32_t diagnostics;
    bool told_of_refusal;
    bool takes_stacks;
    struct name_warnings warnings;
};

int source_new(struct trace *trace, uint32_t process, int *pool_fd, struct allowance *allowance,
               struct source **source) {
    struct source *made = calloc(1, sizeof(*made));
    int r = made ? pool_reader_new(pool_fd, allowance, &made->reader) : -ENOMEM;
    if (r < 0) {
        free(made);
        return r;
    }
    made->trace = trace;
    made->allowance = allowance;
    made->origin.process = process;
    made->last_read_ns = trace->start_ns;
    *source = made;
    return 0;
}

void source_watch_cpu(struct source *source, pid_t pid) {
    source->cpu_use = cpu_use_new(source->trace, source->origin.process, pid);
}

static void free_ends(struct source *source, const struct early_ends *ends) {
    allowance_free(source->allowance, ends->list, ends->capacity * sizeof(*ends->list));
}

void source_free(struct source *source) {
    if (!source)
        return;
    pool_reader_free(source->reader);
    cpu_use_free(source->cpu_use);
    free_ends(source, &source->early);
    free(source);
}

static void define_name(struct source *source, struct pool_stream *stream,
                        const union record *record) {
    bool repaired = false;
    stream->names[record->name.slot] =
        source->trace->full ? 0
                            : (uint32_t)trace_intern(source->trace, (const char *)(record + 1),
                                                     record->name.length, &repaired);
    trace_warn_of_names(source->trace, source->origin.process, &source->warnings,
                        record->name.truncated, repaired);
}

/* `*text` is for the caller to free. */
static struct cell string_cell(struct source *source, int64_t id, char **text) {
    *text = id ? writer_read_string(source->trace->writer, id) : NULL;
    return cell_text(*text);
}

static int64_t payload_string(const struct pool_stream *stream, const struct record_event *event) {
    return event->value_type == VALUE_TEXT ? trace_slot(stream->names, event->value.slot).integer
                                           : 0;
}

static struct cell payload_number(const struct record_event *event) {
    if (event->value_type == VALUE_REAL)
        return cell_real(event->value.as_real);
    /* SQLite has no unsigned integers. */
    if (event->value_type == VALUE_UNSIGNED && event->value.as_signed < 0)
        return cell_real((double)event->value.as_unsigned);
    bool integer = event->value_type == VALUE_SIGNED || event->value_type == VALUE_UNSIGNED;
    return integer ? cell_integer(event->value.as_signed) : NULL_CELL;
}

static bool try_end(struct source *source, const struct early_end *end) {
    AUTO_FREE char *text = NULL;
    struct cell payload =
        end->payload_string ? string_cell(source, end->payload_string, &text) : end->payload;
    if (!writer_end_range(source->trace->writer, end->id, end->time, payload))
        return false;
    range_totals_end(source->trace->range_totals, end->id, end->time);
    return true;
}

static void keep_end(struct source *source, const struct early_end *end) {
    struct early_ends *early = &source->early;
    if (early->count == early->capacity) {
        size_t capacity = MAX(2 * early->capacity, 64);
        struct early_end *grown = capacity <= MAX_EARLY_ENDS
                                      ? allowance_calloc(source->allowance, capacity * sizeof(*end))
                                      : NULL;
        if (!grown) {
            source->dropped[LOSS_RANGE_END][REASON_DAEMON_BEHIND]++;
            return;
        }
        if (early->count)
            memcpy(grown, early->list, early->count * sizeof(*end));
        free_ends(source, early);
        early->list = grown;
        early->capacity = capacity;
    }
    early->list[early->count++] = *end;
}

static void store_end(struct source *source, const struct pool_stream *stream,
                      const struct record_event *event) {
    struct early_end end = {trace_row_id(source->origin.process, event->id),
                            trace_time(source->trace, event->time_ns).integer,
                            payload_string(stream, event), payload_number(event)};
    if (!try_end(source, &end) && !source->trace->full)
        keep_end(source, &end);
}

#define EVENT_COLUMNS(stream, event, payload)                                            \
    cell_integer((stream)->tid), trace_slot((stream)->names, (event)->name),             \
        trace_slot((stream)->names, (event)->domain), cell_unless((event)->category, 0), \
        trace_slot((stream)->names, (event)->category_name),                             \
        (event)->has_color ? cell_integer((event)->color) : NULL_CELL, (payload)

static void store_event(struct source *source, const struct pool_stream *stream,
                        const struct record_event *event) {
    struct trace *trace = source->trace;
    struct cell process = cell_integer(source->origin.process);
    struct cell time = trace_time(trace, event->time_ns);
    AUTO_FREE char *text = NULL;
    struct cell payload = event->value_type == VALUE_TEXT
                              ? string_cell(source, payload_string(stream, event), &text)
                              : payload_number(event);

    if (event->type == RECORD_RANGE_BEGIN) {
        int64_t id = trace_row_id(source->origin.process, event->id);
        int64_t parent = (int64_t)(event->parent_id & ID_MASK);
        WRITER_APPEND(trace->writer, TABLE_RANGES, cell_integer(id), time, NULL_CELL, NULL_CELL,
                      cell_unless(parent, 0), cell_integer(event->depth),
                      EVENT_COLUMNS(stream, event, payload));
        range_totals_begin(trace->range_totals, id, trace_slot(stream->names, event->name).integer,
                           parent, time.integer);
    } else if (event->type == RECORD_MARK) {
        WRITER_APPEND(trace->writer, TABLE_MARKS, process, time,
                      EVENT_COLUMNS(stream, event, payload));
    } else {
        WRITER_APPEND(trace->writer, TABLE_COUNTERS, process, time, cell_integer(stream->tid),
                      trace_slot(stream->names, event->name), payload_number(event));
    }
}

static bool store_diagnostic(struct source *source, const struct pool_stream *stream,
                             const struct record_diagnostic *diagnostic) {
    AUTO_FREE char *message = NULL;
    string_cell(source, trace_slot(stream->names, diagnostic->message).integer, &message);
    if (!message || diagnostic->severity >= SEVERITY_COUNT)
        return false;
    if (source->diagnostics++ < MAX_DIAGNOSTICS)
        trace_diagnose(source->trace, source->origin.process, diagnostic->severity,
                       diagnostic->time_ns, "%s", message);
    else
        source->dropped[LOSS_METADATA][REASON_SIZE_LIMIT]++;
    return true;
}

/* Returns false for a record that makes no sense. */
static bool store_record(struct source *source, const struct pool_stream *stream,
                         const union record *record) {
    struct trace *trace = source->trace;
    uint32_t process = source->origin.process;
    switch (record->type) {
    case RECORD_RANGE_BEGIN:
    case RECORD_MARK:
    case RECORD_COUNTER:
        store_event(source, stream, &record->event);
        return true;
    case RECORD_RANGE_END:
        store_end(source, stream, &record->event);
        return true;
    case RECORD_STACKING:
    case RECORD_PLACE:
    case RECORD_FRAMES:
        source->takes_stacks |= record->type == RECORD_STACKING;
        return trace->namer && stack_rows_store(trace, process, stream->names, record);
    case RECORD_CALL:
    case RECORD_STACKED_CALL:
        if (stream->tid != source->last_caller && source->cpu_use)
            cpu_use_note_caller(source->cpu_use, stream->tid);
        source->last_caller = stream->tid;
        return work_store_call(trace, process, stream->tid, &record->call,
                               trace_slot(stream->names, record->call.name));
    case RECORD_KERNEL:
        work_store_kernel(trace, &source->origin, &record->kernel,
                          trace_slot(stream->names, record->work.name));
        return true;
    case RECORD_MEMCPY:
    case RECORD_MEMSET:
    case RECORD_ALLOCATION:
    case RECORD_GRAPH:
        work_store_other(trace, &source->origin, &record->memory);
        return true;
    case RECORD_TARGET:
    case RECORD_UNFINISHED:
        work_store_pending(trace, &source->origin, &record->unfinished,
                           trace_slot(stream->names, record->work.name));
        return true;
    case RECORD_DEVICE:
        work_store_device(trace, &source->origin, &record->device,
                          trace_slot(stream->names, record->device.name));
        return true;
    case RECORD_LABEL:
        if (record->label.subject >= LABEL_SUBJECT_COUNT)
            return false;
        WRITER_APPEND(trace->writer, TABLE_LABELS, cell_integer(process),
                      cell_integer(record->label.subject), cell_integer(record->label.key),
                      trace_slot(stream->names, record->label.name));
        return true;
    case RECORD_CLOCK:
        WRITER_APPEND(trace->writer, TABLE_CLOCKS, cell_integer(process),
                      trace_time(trace, record->clock.monotonic_ns),
                      cell_integer(record->clock.cupti_ns));
        return true;
    case RECORD_DIAGNOSTIC:
        return store_diagnostic(source, stream, &record->diagnostic);
    case RECORD_GAP:
        if (record->gap.kind >= LOSS_KIND_COUNT || record->gap.reason >= LOSS_REASON_COUNT)
            return false;
        trace_loss(trace, process, record->gap.kind, record->gap.reason, UNCOUNTED,
                   record->gap.start_ns, record->gap.end_ns);
        return true;
    default:
        return trace->inspects && inspection_store(trace, process, stream->names, record);
    }
}

static bool is_sound_name(const struct record_name *name, uint32_t cells_after) {
    return name->slot > 0 && name->slot < NAME_SLOTS && name->length <= NAME_MAX_BYTES &&
           record_text_cells(name->length) <= cells_after;
}

static void refuse(struct source *source, const union record *record) {
    source->dropped[record_loss_kind(record->type)][REASON_REFUSED]++;
    if (!source->told_of_refusal)
        trace_diagnose(source->trace, source->origin.process, SEVERITY_ERROR, monotonic_ns(),
                       "some threads are not traced: the daemon held all the memory for this user "
                       "that it may (memory_per_user in gpud.conf)");
    source->told_of_refusal = true;
}

static void consume(void *context, struct pool_stream *stream, const union record *records,
                    uint32_t count) {
    struct source *source = context;
    for (uint32_t i = 0; i < count; i++) {
        const union record *record = &records[i];
        if (record->type == RECORD_NAME && is_sound_name(&record->name, count - i - 1)) {
            if (stream->names)
                define_name(source, stream, record);
            i += record_text_cells(record->name.length);
        } else if (!stream->names) {
            refuse(source, record);
        } else if (source->trace->full && record->type != RECORD_RANGE_END) {
            source->dropped[record_loss_kind(record->type)][REASON_SIZE_LIMIT]++;
        } else if (!store_record(source, stream, record)) {
            source->dropped[LOSS_ANY][REASON_MALFORMED]++;
        }
    }
    /* A record with a payload can become a row a hundred times its size. */
    if (trace_note_cells(source->trace, 0))
        trace_commit_quietly(source->trace);
}

static void report_losses(struct source *source) {
    const struct pool *pool = pool_reader_header(source->reader);
    int64_t now_ns = monotonic_ns();
    for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++) {
        for (size_t reason = 0; reason < LOSS_REASON_COUNT; reason++) {
            uint64_t total = atomic_load_explicit(&pool->lost[kind][reason], memory_order_relaxed);
            uint64_t count = total - source->reported[kind][reason] + source->dropped[kind][reason];
            source->reported[kind][reason] = total;
            source->dropped[kind][reason] = 0;
            if (count)
                trace_loss(source->trace, source->origin.process, kind, reason,
                           (int64_t)MIN(count, ID_MASK), source->last_read_ns, now_ns);
        }
    }
    source->last_read_ns = now_ns;
}

size_t source_read(struct source *source) {
    struct early_ends waiting = source->early;
    source->early = (struct early_ends){0};
    size_t cells = pool_reader_drain(source->reader, SOURCE_TURN_CELLS, consume, source);

    for (size_t i = 0; i < waiting.count; i++) {
        if (try_end(source, &waiting.list[i]) || source->trace->full)
            continue;
        if (cells >= SOURCE_TURN_CELLS)
            keep_end(source, &waiting.list[i]);
        else
            source->stray_ends++;
    }
    free_ends(source, &waiting);

    report_losses(source);
    if (source->cpu_use)
        cpu_use_sample(source->cpu_use, false);
    source->trace->any_cuda |= (pool_reader_header(source->reader)->flags & POOL_SAW_CUDA) != 0;
    return cells;
}

int64_t source_delivered_until_ns(const struct source *source) {
    int64_t since_ns = pool_reader_header(source->reader)->undelivered_since_ns;
    return since_ns ? since_ns : INT64_MAX;
}

void source_recycle(struct source *source) {
    pool_reader_recycle(source->reader);
}

/* Nothing is recycled meanwhile, so even a process that goes on writing has no more than a pool. */
static void read_all(struct source *source) {
    size_t cells = SOURCE_TURN_CELLS;
    for (int turn = 0;
         turn <= POOL_MAX_CHUNKS * CHUNK_RECORDS / SOURCE_TURN_CELLS && cells >= SOURCE_TURN_CELLS;
         turn++) {
        cells = source_read(source);
        if (trace_note_cells(source->trace, cells))
            trace_commit_quietly(source->trace);
    }
}

int source_finish(struct source *source, enum departure departure, int64_t time_ns) {
    struct trace *trace = source->trace;
    const struct pool *pool = pool_reader_header(source->reader);
    /* Before the reads: a process that is only slow may still be delivering. */
    int64_t undelivered_since_ns = pool->undelivered_since_ns;
    read_all(source);
    read_all(source);
    if (source->cpu_use)
        cpu_use_sample(source->cpu_use, true);

    char waited[UNITS_TEXT_BYTES];
    int64_t waited_ns = pool->waited_ns;
    if (waited_ns > 0)
        trace_diagnose(trace, source->origin.process, SEVERITY_WARNING, time_ns,
                       "threads waited %s in all for the daemon (--when-full wait), and the "
                       "trace's times include that",
                       units_format_duration(waited_ns, waited));
    if (departure <= DEPARTURE_GONE && pool_reader_left_some(source->reader))
        trace_loss(trace, source->origin.process, LOSS_ANY, REASON_MALFORMED, UNCOUNTED, 0,
                   time_ns);
    if (departure != DEPARTURE_STOPPED && undelivered_since_ns)
        trace_loss(trace, source->origin.process, LOSS_DEVICE_RECORD,
                   departure == DEPARTURE_GONE ? REASON_PROCESS_ENDED : REASON_UNRESPONSIVE,
                   UNCOUNTED, undelivered_since_ns, time_ns);
    if (pool->flags & POOL_INSPECTING)
        trace_lose_inspection(
            trace, source->origin.process,
            departure == DEPARTURE_GONE ? REASON_PROCESS_ENDED : REASON_UNRESPONSIVE, time_ns);
    if (trace->namer && source->last_caller && !source->takes_stacks)
        trace_diagnose(trace, source->origin.process, SEVERITY_WARNING, time_ns,
                       "the process has no call stacks: its libgpud.so is too old to take them");
    if (source->stray_ends)
        trace_diagnose(trace, source->origin.process, SEVERITY_INFO, time_ns,
                       "%llu range ends matched no open range, and were ignored",
                       (unsigned long long)source->stray_ends);
    return pool->flags & POOL_EXITED ? pool->exit_code & 0xff : -1;
}
