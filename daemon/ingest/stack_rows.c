#include "stack_rows.h"

static bool store_place(struct trace *trace, uint32_t process, const uint32_t *names,
                        const struct record_place *place) {
    if (place->kind >= PLACE_KIND_COUNT || place->module > MAX_STACK_MODULES)
        return false;
    int64_t id = trace_row_id(process, place->place);
    bool native = place->kind == PLACE_NATIVE;
    WRITER_APPEND(trace->writer, TABLE_PLACES, cell_integer(id), cell_integer(place->kind),
                  native ? trace_slot(names, place->file) : NULL_CELL,
                  native ? cell_integer((int64_t)place->address) : NULL_CELL);
    if (native && place->module)
        namer_ask(trace->namer, id, process, place->module, place->address);
    if (place->kind == PLACE_PYTHON)
        WRITER_APPEND(trace->writer, TABLE_PLACE_LINES, cell_integer(id), cell_integer(0),
                      trace_slot(names, place->function), trace_slot(names, place->file),
                      cell_unless(place->line, 0));
    return true;
}

static bool store_frames(struct trace *trace, uint32_t process,
                         const struct record_frames *frames) {
    if (frames->count > FRAMES_PER_RECORD)
        return false;
    for (int i = 0; i < frames->count; i++)
        WRITER_APPEND(trace->writer, TABLE_FRAMES,
                      cell_integer(trace_row_id(process, frames->stack)),
                      cell_integer(frames->depth + i), cell_integer(frames->places[i]),
                      cell_integer(frames->depth + i >= frames->own_depth));
    return true;
}

bool stack_rows_store(struct trace *trace, uint32_t process, const uint32_t *names,
                      const union record *record) {
    if (record->type == RECORD_PLACE)
        return store_place(trace, process, names, &record->place);
    if (record->type == RECORD_FRAMES)
        return store_frames(trace, process, &record->frames);
    WRITER_APPEND(trace->writer, TABLE_STACKING, cell_integer(process),
                  cell_integer(record->stacking.interval));
    return true;
}

static struct cell text_cell(struct trace *trace, ProtobufCBinaryData text) {
    return text.len ? cell_integer(trace_intern(trace, (const char *)text.data, text.len, NULL))
                    : NULL_CELL;
}

static void store_answer(void *context, const Gpud__PlaceAnswer *answer) {
    struct trace *trace = context;
    for (size_t i = 0; i < answer->n_lines && !trace->full; i++) {
        const Gpud__PlaceLine *line = answer->lines[i];
        WRITER_APPEND(trace->writer, TABLE_PLACE_LINES, cell_integer(answer->place),
                      cell_integer((int64_t)i), text_cell(trace, line->function),
                      text_cell(trace, line->file), cell_unless(line->line, 0));
    }
    if (trace_note_cells(trace, answer->n_lines))
        trace_commit_quietly(trace);
}

void stack_rows_take_names(struct trace *trace) {
    if (trace->namer)
        namer_exchange(trace->namer, store_answer, trace);
}

void stack_rows_finish(struct trace *trace) {
    const char *why;
    uint64_t unnamed = trace->namer ? namer_finish(trace->namer, store_answer, trace, &why) : 0;
    if (unnamed)
        trace_diagnose(trace, NO_PROCESS, SEVERITY_WARNING, monotonic_ns(),
                       "%llu places in call stacks have only a module and an address: %s",
                       (unsigned long long)unnamed, why);
}
