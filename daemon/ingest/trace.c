#include "trace.h"

#include "utf8.h"

#include <stdarg.h>

#define MAX_OFFSET_NS (INT64_C(1) << 56)
#define CELLS_PER_COMMIT 16384

static const char *const loss_kinds[LOSS_KIND_COUNT] = {
    [LOSS_RANGE] = "range",
    [LOSS_RANGE_END] = "range_end",
    [LOSS_MARK] = "mark",
    [LOSS_COUNTER] = "counter",
    [LOSS_API_CALL] = "api_call",
    [LOSS_KERNEL] = "kernel",
    [LOSS_MEMCPY] = "memcpy",
    [LOSS_MEMSET] = "memset",
    [LOSS_ALLOCATION] = "allocation",
    [LOSS_DEVICE_RECORD] = "device_record",
    [LOSS_METADATA] = "metadata",
    [LOSS_ANY] = "any",
};

static const char *const loss_reasons[LOSS_REASON_COUNT] = {
    [REASON_POOL_FULL] = "pool_full",           [REASON_TOO_DEEP] = "too_deep",
    [REASON_NOT_RECORDABLE] = "not_recordable", [REASON_UNFINISHED] = "unfinished",
    [REASON_CUPTI_DROPPED] = "cupti_dropped",   [REASON_CUPTI_FAILED] = "cupti_failed",
    [REASON_PROCESS_ENDED] = "process_ended",   [REASON_UNRESPONSIVE] = "unresponsive",
    [REASON_MALFORMED] = "malformed",           [REASON_SIZE_LIMIT] = "size_limit",
    [REASON_DAEMON_BEHIND] = "daemon_behind",   [REASON_DAEMON_ENDED] = "daemon_ended",
    [REASON_SENDER_DROPPED] = "sender_dropped", [REASON_WRITE_FAILED] = "write_failed",
    [REASON_JOINED_LATE] = "joined_late",       [REASON_REFUSED] = "refused",
};

static const char *const severities[SEVERITY_COUNT] = {"info", "warning", "error"};

static int64_t offset_of(const struct trace *trace, int64_t monotonic_ns) {
    return MIN(MAX(monotonic_ns, -MAX_OFFSET_NS), MAX_OFFSET_NS) - trace->start_ns;
}

struct cell trace_time(const struct trace *trace, int64_t monotonic_ns) {
    return cell_integer(offset_of(trace, monotonic_ns));
}

struct cell trace_duration(const struct trace *trace, int64_t start_ns, int64_t end_ns) {
    return cell_integer(end_ns > start_ns ? offset_of(trace, end_ns) - offset_of(trace, start_ns)
                                          : 0);
}

int64_t trace_intern(struct trace *trace, const char *bytes, size_t length, bool *repaired) {
    char text[UTF8_REPAIRED_BYTES(NAME_MAX_BYTES)];
    length = MIN(length, NAME_MAX_BYTES);
    struct cell cell = {CELL_TEXT, (uint32_t)utf8_repair(bytes, length, text), .bytes = text};
    if (repaired && cell.length != length)
        *repaired = true;
    return writer_intern(trace->writer, TABLE_STRINGS, &cell, 1);
}

struct cell trace_string(struct trace *trace, const char *string) {
    size_t length = cell_text(string).length;
    return length ? cell_integer(trace_intern(trace, string, length, NULL)) : NULL_CELL;
}

void trace_loss(struct trace *trace, uint32_t process, enum loss_kind kind, enum loss_reason reason,
                int64_t count, int64_t start_ns, int64_t end_ns) {
    WRITER_APPEND(trace->writer, TABLE_LOSSES, cell_unless(process, NO_PROCESS),
                  cell_text(loss_kinds[kind]), cell_text(loss_reasons[reason]),
                  cell_unless(count, UNCOUNTED), trace_time(trace, MAX(start_ns, trace->start_ns)),
                  end_ns ? trace_time(trace, end_ns) : NULL_CELL);
}

void trace_diagnose(struct trace *trace, uint32_t process, enum severity severity, int64_t time_ns,
                    const char *format, ...) {
    char raw[1024];
    char message[UTF8_REPAIRED_BYTES(sizeof(raw))];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    utf8_repair(raw, cell_text(raw).length, message);

    trace->any_error |= severity == SEVERITY_ERROR;
    WRITER_APPEND(trace->writer, TABLE_DIAGNOSTICS, cell_unless(process, NO_PROCESS),
                  trace_time(trace, time_ns), cell_text(severities[severity]), cell_text(message));
}

void trace_warn_of_names(struct trace *trace, uint32_t process, struct name_warnings *told,
                         bool truncated, bool repaired) {
    if (truncated && !told->truncated)
        trace_diagnose(trace, process, SEVERITY_WARNING, monotonic_ns(),
                       "names longer than %d bytes were cut to that length", NAME_MAX_BYTES);
    if (repaired && !told->repaired)
        trace_diagnose(trace, process, SEVERITY_WARNING, monotonic_ns(),
                       "in names that were not valid UTF-8, each bad byte became U+FFFD");
    told->truncated |= truncated;
    told->repaired |= repaired;
}

void trace_explain_gaps(struct trace *trace) {
    if (trace->any_unheard)
        return;
    int64_t now_ns = monotonic_ns();
    bool any_work = writer_count(trace->writer, TABLE_KERNELS) ||
                    writer_count(trace->writer, TABLE_MEMCPYS) ||
                    writer_count(trace->writer, TABLE_MEMSETS);
    if (trace->awaits_profiler_start && !any_work && !writer_count(trace->writer, TABLE_RANGES))
        trace_diagnose(trace, NO_PROCESS, SEVERITY_WARNING, now_ns,
                       "nothing was recorded: the session waited for cudaProfilerStart, which was "
                       "not called, or was not followed by any work");
    if (!trace->any_joined)
        trace_diagnose(trace, NO_PROCESS, SEVERITY_WARNING, now_ns,
                       "the trace is empty: CUDA was never initialised, and no NVTX or gpud call "
                       "was made, in any process that could reach this daemon (sudo, ssh and "
                       "containers do not pass on gpud's environment)");
    else if (!trace->any_cuda)
        trace_diagnose(trace, NO_PROCESS, SEVERITY_WARNING, now_ns,
                       "no GPU work was traced: CUDA was never initialised, or found no GPU");
    else if (!any_work && !trace->any_error && !trace->awaits_profiler_start)
        trace_diagnose(
            trace, NO_PROCESS, SEVERITY_WARNING, now_ns,
            "no GPU work was traced: CUDA was running, but none that was launched during "
            "the session was seen to finish");
    else if (any_work && !writer_count(trace->writer, TABLE_RANGES))
        trace_diagnose(trace, NO_PROCESS, SEVERITY_INFO, now_ns,
                       "no ranges were recorded: the program opened none during the session");
}

int trace_commit(struct trace *trace, struct failure *failure) {
    int r = writer_commit(trace->writer, offset_of(trace, monotonic_ns()), failure);
    trace->cells_since_commit = 0;
    trace->full |= writer_bytes(trace->writer) >= trace->limit_bytes;
    return r;
}

void trace_note_cells(struct trace *trace, uint64_t cells) {
    /* The writer remembers a failure, and the round's own commit reports it. */
    struct failure ignored;
    trace->cells_since_commit += cells;
    if (trace->cells_since_commit >= CELLS_PER_COMMIT)
        trace_commit(trace, &ignored);
}
