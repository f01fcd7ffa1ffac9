/* GPU time by range, call stack and kernel, as folded stacks and for pprof. */
#include "stacks.h"

#include "protobuf_out.h"
#include "utf8.h"

/* The format has no escapes, so what would end a frame or a line is replaced. */
static void write_frame(FILE *out, const char *name) {
    for (size_t left = strlen(name); left;) {
        uint32_t c = 0;
        size_t size = utf8_decode(name, left, &c);
        if (!size || c == ';' || acts_on_terminal(c))
            fputc(c == ';' ? ':' : ' ', out);
        else
            fwrite(name, 1, size, out);
        name += MAX(size, 1);
        left -= MAX(size, 1);
    }
}

static void write_folded(void *out, const struct stack *stack) {
    for (size_t i = 0; i < stack->depth; i++) {
        write_frame(out, stack->frames[i].label);
        fputc(i + 1 < stack->depth ? ';' : ' ', out);
    }
    fprintf(out, "%lld\n", (long long)stack->gpu_ns);
}

int export_folded(const struct export *export) {
    return export_each_stack(export, ALL_FRAMES, write_folded, export->out);
}

/* The place of a frame's name in the table of strings is also the id of its function and of its
 * location. Its file comes next. */
struct pprof {
    FILE *out;
    struct keyed frames;
    uint64_t strings;
};

static uint64_t frame_id(struct pprof *pprof, const struct stack_frame *frame) {
    if (pprof->frames.count == MAX_KNOWN_TEXTS)
        keyed_clear(&pprof->frames);
    char *texts[] = {(char *)frame->name, (char *)frame->file};
    uint64_t key = key_mix(key_of_text(frame->name), frame->file ? key_of_text(frame->file) : 0);
    uint64_t *id = KEYED(&pprof->frames, key_mix(key, (uint64_t)frame->line), uint64_t);
    if (*id)
        return *id;
    *id = pprof->strings++;
    Ext__Function function = EXT__FUNCTION__INIT;
    Ext__Line line = EXT__LINE__INIT;
    Ext__Location location = EXT__LOCATION__INIT;
    Ext__Profile piece = EXT__PROFILE__INIT;
    SET(function, id, *id);
    SET(function, name, (int64_t)*id);
    SET(line, function, *id);
    SET(location, id, *id);
    SET_ONE(location, lines, (Ext__Line *[]){&line});
    SET_ONE(piece, functions, (Ext__Function *[]){&function});
    SET_ONE(piece, locations, (Ext__Location *[]){&location});
    SET_ONE(piece, strings, texts);
    if (frame->file) {
        SET(function, file, (int64_t)pprof->strings++);
        SET(line, number, frame->line);
        piece.n_strings++;
    }
    protobuf_write(pprof->out, &piece.base);
    return *id;
}

static void write_sample(void *context, const struct stack *stack) {
    struct pprof *pprof = context;
    uint64_t locations[MAX_STACK_DEPTH];
    for (size_t i = 0; i < stack->depth; i++)
        locations[stack->depth - 1 - i] = frame_id(pprof, &stack->frames[i]);
    Ext__Sample sample = EXT__SAMPLE__INIT;
    Ext__Profile piece = EXT__PROFILE__INIT;
    sample.n_locations = stack->depth;
    sample.locations = locations;
    sample.n_values = 2;
    sample.values = (int64_t[]){stack->count, stack->gpu_ns};
    SET_ONE(piece, samples, (Ext__Sample *[]){&sample});
    protobuf_write(pprof->out, &piece.base);
}

int export_pprof(const struct export *export) {
    struct row session;
    int r = study_query_row(export->study, "SELECT epoch_ns, duration FROM raw_session", &session,
                            export->failure);
    if (r < 0)
        return r;
    char *strings[] = {"", "runs", "count", "gpu", "nanoseconds"};
    Ext__ValueType types[] = {EXT__VALUE_TYPE__INIT, EXT__VALUE_TYPE__INIT};
    for (int i = 0; i < 2; i++) {
        SET(types[i], type, 1 + 2 * i);
        SET(types[i], unit, 2 + 2 * i);
    }
    Ext__Profile head = EXT__PROFILE__INIT;
    head.n_strings = ARRAY_SIZE(strings);
    head.strings = strings;
    head.n_sample_types = 2;
    head.sample_types = (Ext__ValueType *[]){&types[0], &types[1]};
    SET(head, time_ns, session.cells[0].integer);
    SET(head, duration_ns, session.cells[1].integer);
    protobuf_write(export->out, &head.base);

    struct pprof pprof = {export->out, .strings = ARRAY_SIZE(strings)};
    r = export_each_stack(export, ALL_FRAMES, write_sample, &pprof);
    keyed_clear(&pprof.frames);
    return r;
}
