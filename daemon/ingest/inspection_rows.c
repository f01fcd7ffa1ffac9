#include "inspection_rows.h"

#include "sass.h"
#include "work.h"

/* Above the numbers of a process's codes, one for each device's samples that have none. */
#define NO_CODE (UINT64_C(1) << 32)

static const struct {
    const char *kind;
    const char *reason;
} shortfalls[SHORTFALL_COUNT] = {
    [SHORTFALL_REPLAYED] = {"kernel", "replayed"},
    [SHORTFALL_UNTIMED] = {"device_record", "untimed"},
    [SHORTFALL_SAMPLES_DROPPED] = {"pc_sample", "cupti_dropped"},
    [SHORTFALL_SAMPLES_FAILED] = {"pc_sample", "unfinished"},
    [SHORTFALL_SAMPLES_LATE] = {"pc_sample", "joined_late"},
    [SHORTFALL_TALLIES_LATE] = {"instruction_count", "joined_late"},
    [SHORTFALL_TALLIES] = {"instruction_count", "unfinished"},
    [SHORTFALL_RANGES_LATE] = {"device_range", "joined_late"},
    [SHORTFALL_RANGES_UNREAD] = {"device_range", "unfinished"},
};

struct sender {
    struct trace *trace;
    uint32_t process;
    const uint32_t *names;
};

static struct cell function_of(const struct sender *from, uint16_t slot) {
    return cell_unless(work_function(from->trace, trace_slot(from->names, slot)), 0);
}

static struct cell id_of(const struct sender *from, uint64_t number) {
    return cell_integer(trace_row_id(from->process, number));
}

static struct cell count_of(uint64_t count) {
    return cell_integer((int64_t)MIN(count, INT64_MAX));
}

#define APPEND_FOR_KERNEL(from, table, record, ...)                                    \
    WRITER_APPEND((from)->trace->writer, table, cell_integer((from)->process),         \
                  cell_integer((record)->device), function_of(from, (record)->kernel), \
                  __VA_ARGS__)

static void store_launched(const struct sender *from, const struct record_launched *kernel) {
    APPEND_FOR_KERNEL(
        from, TABLE_LAUNCHED, kernel, cell_integer(kernel->module),
        kernel->launches == LAUNCHES_UNKNOWN ? NULL_CELL
                                             : cell_integer((int64_t)(kernel->launches & ID_MASK)),
        count_of(kernel->blocks), cell_integer(kernel->block_threads),
        cell_integer(kernel->registers), cell_integer(kernel->local_bytes),
        cell_integer(kernel->static_shared_bytes), cell_integer(kernel->dynamic_shared_bytes));
}

static bool store_instructions(const struct sender *from, const struct record_instructions *run) {
    if (run->count > ARRAY_SIZE(run->words))
        return false;
    for (size_t i = 0; i < run->count; i++) {
        const uint64_t *words = run->words[i];
        WRITER_APPEND(from->trace->writer, TABLE_INSTRUCTIONS, id_of(from, run->code),
                      cell_integer(run->pc + (int64_t)i * INSTRUCTION_BYTES),
                      trace_string(from->trace, sass_opcode(run->architecture, words)),
                      trace_slot(from->names, run->file), cell_unless(run->line, 0),
                      cell_unless(sass_events(run->architecture, words), 0),
                      cell_integer(sass_awaited(words)), cell_integer(sass_signalled(words)));
    }
    return true;
}

static bool store_samples(const struct sender *from, const struct record_samples *samples) {
    struct writer *writer = from->trace->writer;
    if (samples->count > ARRAY_SIZE(samples->list))
        return false;
    struct cell code = id_of(from, samples->code ? samples->code : NO_CODE + samples->device);
    if (!samples->code)
        WRITER_APPEND(writer, TABLE_CODES, code, cell_integer(samples->device), NULL_CELL);
    for (size_t i = 0; i < samples->count; i++) {
        const struct record_sample *sample = &samples->list[i];
        WRITER_APPEND(writer, TABLE_PC_SAMPLES, code,
                      cell_integer((int64_t)sample->instruction * INSTRUCTION_BYTES),
                      cell_integer(sample->stall), cell_integer(sample->samples),
                      cell_integer(sample->idle_samples));
    }
    return true;
}

static void store_tallies(const struct sender *from, const struct record_tallies *tallies) {
    struct cell row[2 + RECORD_TALLY_COUNT] = {id_of(from, tallies->code),
                                               cell_integer(tallies->pc)};
    for (size_t i = 0; i < RECORD_TALLY_COUNT; i++)
        row[2 + i] = count_of(tallies->counts[i]);
    writer_append(from->trace->writer, TABLE_TALLIES, row, ARRAY_SIZE(row));
}

static bool store_shortfall(const struct sender *from, const struct record_shortfall *loss) {
    if (loss->shortfall >= SHORTFALL_COUNT)
        return false;
    struct cell time = trace_time(from->trace, loss->time_ns);
    WRITER_APPEND(from->trace->writer, TABLE_LOSSES, cell_integer(from->process),
                  cell_text(shortfalls[loss->shortfall].kind),
                  cell_text(shortfalls[loss->shortfall].reason),
                  cell_unless((int64_t)(loss->count & ID_MASK), 0), time,
                  loss->shortfall == SHORTFALL_UNTIMED ? NULL_CELL : time);
    return true;
}

bool inspection_store(struct trace *trace, uint32_t process, const uint32_t names[NAME_SLOTS],
                      const union record *record) {
    const struct sender *from = &(struct sender){trace, process, names};
    const struct record_device_range *range = &record->device_range;
    switch (record->type) {
    case RECORD_LAUNCHED:
        store_launched(from, &record->launched);
        return true;
    case RECORD_METRIC:
        APPEND_FOR_KERNEL(
            from, TABLE_METRICS, &record->metric, trace_slot(from->names, record->metric.name),
            cell_real(record->metric.value), cell_integer(record->metric.asked_for != 0));
        return true;
    case RECORD_CODE:
        WRITER_APPEND(trace->writer, TABLE_CODES, id_of(from, record->code.code),
                      cell_integer(record->code.device), function_of(from, record->code.kernel));
        return true;
    case RECORD_INSTRUCTIONS:
        return store_instructions(from, &record->instructions);
    case RECORD_STALL:
        WRITER_APPEND(trace->writer, TABLE_STALLS, id_of(from, record->stall.stall),
                      trace_slot(from->names, record->stall.name));
        return true;
    case RECORD_SAMPLES:
        return store_samples(from, &record->samples);
    case RECORD_TALLIES:
        store_tallies(from, &record->tallies);
        return true;
    case RECORD_DEVICE_RANGE:
        APPEND_FOR_KERNEL(from, TABLE_DEVICE_RANGES, range, cell_integer(range->number),
                          trace_slot(from->names, range->name), count_of(range->entries),
                          count_of(range->threads), count_of(range->cycles));
        return true;
    case RECORD_SHORTFALL:
        return store_shortfall(from, &record->shortfall);
    default:
        return false;
    }
}
