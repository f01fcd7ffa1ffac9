#include "batch.h"

/* Ranges that come without an id are numbered from here. */
#define FIRST_OWN_ID (UINT64_C(1) << (ID_BITS - 1))

struct storing {
    struct trace *trace;
    bool truncated;
    bool repaired;
};

static struct cell name_of(struct storing *storing, ProtobufCBinaryData name) {
    if (!name.len)
        return NULL_CELL;
    storing->truncated |= name.len > NAME_MAX_BYTES;
    return cell_integer(
        trace_intern(storing->trace, (const char *)name.data, name.len, &storing->repaired));
}

static bool store_range(struct storing *storing, uint32_t process, struct batch_state *state,
                        const Gpud__Range *range) {
    if (range->id >= FIRST_OWN_ID || range->parent_id >= FIRST_OWN_ID || range->start_ns <= 0 ||
        (range->end_ns && range->end_ns < range->start_ns))
        return false;
    struct trace *trace = storing->trace;
    uint64_t id = range->id ? range->id : FIRST_OWN_ID + state->unnamed_ranges++;
    int64_t row_id = trace_row_id(process, id);
    struct cell start = trace_time(trace, range->start_ns);
    struct cell name = name_of(storing, range->name);
    WRITER_APPEND(trace->writer, TABLE_RANGES, cell_integer(row_id), start,
                  range->end_ns ? trace_duration(trace, range->start_ns, range->end_ns) : NULL_CELL,
                  NULL_CELL, cell_unless((int64_t)range->parent_id, 0), cell_integer(range->depth),
                  cell_unless(range->tid, 0), name, name_of(storing, range->domain), NULL_CELL,
                  NULL_CELL, NULL_CELL, NULL_CELL);
    range_totals_begin(trace->range_totals, row_id, name.integer, (int64_t)range->parent_id,
                       start.integer);
    if (range->end_ns)
        range_totals_end(trace->range_totals, row_id, trace_time(trace, range->end_ns).integer);
    return true;
}

#define INSTANT_COLUMNS(storing, process, instant)                           \
    cell_integer(process), trace_time((storing)->trace, (instant)->time_ns), \
        cell_unless((instant)->tid, 0), name_of(storing, (instant)->name)

void batch_store(struct trace *trace, uint32_t process, struct batch_state *state,
                 const Gpud__RangeBatch *batch) {
    if (trace->full) {
        batch_lose(trace, process, batch_count(batch), REASON_SIZE_LIMIT);
        return;
    }
    struct storing storing = {trace};
    struct batch_counts malformed = {0};
    for (size_t i = 0; i < batch->n_ranges; i++)
        malformed.ranges += !store_range(&storing, process, state, batch->ranges[i]);
    for (size_t i = 0; i < batch->n_marks; i++)
        WRITER_APPEND(trace->writer, TABLE_MARKS,
                      INSTANT_COLUMNS(&storing, process, batch->marks[i]), NULL_CELL, NULL_CELL,
                      NULL_CELL, NULL_CELL, NULL_CELL);
    for (size_t i = 0; i < batch->n_counters; i++)
        WRITER_APPEND(trace->writer, TABLE_COUNTERS,
                      INSTANT_COLUMNS(&storing, process, batch->counters[i]),
                      cell_real(batch->counters[i]->value));

    batch_lose(trace, process, malformed, REASON_MALFORMED);
    batch_lose(trace, process, (struct batch_counts){(int64_t)MIN(batch->lost_ranges, ID_MASK)},
               REASON_SENDER_DROPPED);
    trace_warn_of_names(trace, process, &state->warnings, storing.truncated, storing.repaired);
    if (trace_note_cells(trace, batch->n_ranges + batch->n_marks + batch->n_counters))
        trace_commit_quietly(trace);
}

struct batch_counts batch_count(const Gpud__RangeBatch *batch) {
    return (struct batch_counts){(int64_t)(batch->n_ranges + MIN(batch->lost_ranges, ID_MASK)),
                                 (int64_t)batch->n_marks, (int64_t)batch->n_counters};
}

void batch_lose(struct trace *trace, uint32_t process, struct batch_counts counts,
                enum loss_reason reason) {
    const int64_t lost[] = {
        [LOSS_RANGE] = counts.ranges, [LOSS_MARK] = counts.marks, [LOSS_COUNTER] = counts.counters};
    int64_t now_ns = monotonic_ns();
    for (size_t kind = 0; kind < ARRAY_SIZE(lost); kind++)
        if (lost[kind])
            trace_loss(trace, process, kind, reason, lost[kind], now_ns, now_ns);
}
