/* The tables of lines are described in CPython's Objects/lnotab_notes.txt for 3.10, and in its
 * InternalDocs/code_objects.md from 3.11. */
#include "python_code.h"

#include "utf8.h"

#define CODE_BYTES 232
#define INSTRUCTION_UNIT 2
#define BYTES_CONTENT 32
#define STRING_STATE 32
#define HASHED_BYTES 256

/* In a string's state, after its kind's three bits. */
#define STRING_COMPACT 8
#define STRING_ASCII 16

enum {
    FORM_ONE_LINE = 10, /* and the next two, with that many lines more */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    FORM_NO_LINE = 15
};

#define OLD_NO_LINE (-128)

INLINE const uint8_t *view(uintptr_t address, size_t bytes, bool direct, uint8_t *copy) {
    if (direct)
        return (const uint8_t *)address; // NOLINT(performance-no-int-to-ptr)
    return peek(address, copy, bytes) ? copy : NULL;
}

/* Where an object keeps its characters or bytes. It is empty if that cannot be read. */
struct content {
    uintptr_t address;
    size_t bytes;
    size_t width;
};

static struct content string_content(const struct python_layout *layout, uintptr_t string,
                                     bool direct) {
    uint8_t copy[STRING_STATE + sizeof(int32_t)];
    const uint8_t *object = view(string + layout->heading, sizeof(copy), direct, copy);
    uint32_t state = object ? (uint32_t)int_at(object, STRING_STATE) >> layout->kind_bit : 0;
    size_t width = state & 7;
    if (!width || width > sizeof(uint32_t))
        return (struct content){0};
    size_t bytes = word_at(object, PYTHON_SIZE) * width;
    if (state & STRING_COMPACT)
        return (struct content){
            string + (state & STRING_ASCII ? layout->ascii_text : layout->other_text), bytes,
            width};
    /* An instance of a subclass of str points to its characters. */
    object = view(string + layout->other_text, sizeof(uintptr_t), direct, copy);
    return object ? (struct content){word_at(object, 0), bytes, width} : (struct content){0};
}

static struct content bytes_content(const struct python_layout *layout, uintptr_t bytes,
                                    bool direct) {
    uint8_t copy[sizeof(size_t)];
    const uint8_t *size = view(bytes + layout->heading + PYTHON_SIZE, sizeof(copy), direct, copy);
    return (struct content){bytes + layout->heading + BYTES_CONTENT, size ? word_at(size, 0) : 0,
                            1};
}

/* Of its end, which is where paths differ. */
static uint64_t hash_content(struct content content, bool direct, uint64_t hash) {
    uint8_t copy[HASHED_BYTES];
    size_t bytes = MIN(content.bytes, sizeof(copy));
    const uint8_t *end = view(content.address + content.bytes - bytes, bytes, direct, copy);
    return end ? XXH3_64bits_withSeed(end, bytes, hash + content.bytes) : hash;
}

uint64_t python_code_identify(const struct python_layout *layout, uintptr_t code, bool direct) {
    uint8_t copy[CODE_BYTES];
    const uint8_t *object = code ? view(code, layout->instructions, direct, copy) : NULL;
    if (!object || !interpreter_is_code_type(word_at(object, PYTHON_TYPE + layout->heading)))
        return 0;
    if (layout->version)
        return (code * HASH_FACTOR + (uint32_t)int_at(object, layout->version)) | UINT64_C(1) << 63;
    uint64_t hash = code * HASH_FACTOR + (uint32_t)int_at(object, layout->first_line);
    hash =
        hash_content(string_content(layout, word_at(object, layout->file), direct), direct, hash);
    hash =
        hash_content(string_content(layout, word_at(object, layout->name), direct), direct, hash);
    return hash_content(bytes_content(layout, word_at(object, layout->lines), direct), direct,
                        hash) |
           1;
}

/* Memory that is copied a piece at a time. After its end, or a failure, it gives -1. */
struct stream {
    uintptr_t address;
    size_t left;
    size_t at;
    size_t have;
    uint8_t piece[256];
};

static int next_byte(struct stream *stream) {
    if (stream->at == stream->have) {
        size_t bytes = MIN(stream->left, sizeof(stream->piece));
        if (!bytes || !peek(stream->address, stream->piece, bytes))
            return -1;
        stream->address += bytes;
        stream->left -= bytes;
        stream->at = 0;
        stream->have = bytes;
    }
    return stream->piece[stream->at++];
}

static struct text read_string(const struct python_layout *layout, uintptr_t string,
                               struct text_buffer *buffer) {
    struct content content = string_content(layout, string, false);
    struct stream stream = {content.address, content.bytes};
    size_t length = 0;
    for (int byte; length <= NAME_MAX_BYTES && (byte = next_byte(&stream)) >= 0;) {
        uint32_t character = (uint32_t)byte;
        for (size_t i = 1; i < content.width; i++)
            character |= (uint32_t)next_byte(&stream) << 8 * i;
        length += utf8_put(character, buffer->bytes + length);
    }
    return text_of_bytes(buffer->bytes, length);
}

static int64_t old_line_at(struct stream *table, int64_t line, int64_t index) {
    for (int bytes; (bytes = next_byte(table)) >= 0;) {
        int change = next_byte(table);
        change -= change > INT8_MAX ? 256 : 0;
        line += change == OLD_NO_LINE ? 0 : change;
        index -= bytes / INSTRUCTION_UNIT;
        if (index < 0)
            return change == OLD_NO_LINE ? 0 : line;
    }
    return 0;
}

static int64_t read_line_change(struct stream *table) {
    uint32_t number = 0;
    int byte = 64;
    for (int shift = 0; shift < 32 && byte & 64; shift += 6) {
        byte = next_byte(table);
        number |= (uint32_t)(byte & 63) << shift;
    }
    return number & 1 ? -(int64_t)(number >> 1) : number >> 1;
}

static int64_t line_at(struct stream *table, int64_t line, int64_t index) {
    for (int byte; (byte = next_byte(table)) >= 0;) {
        /* Only an entry's first byte has the high bit. The rest are mostly columns. */
        if (byte < 128)
            continue;
        int form = byte >> 3 & 15;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += read_line_change(table);
        else if (form > FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_ONE_LINE;
        index -= (byte & 7) + 1;
        if (index < 0)
            return form == FORM_NO_LINE ? 0 : line;
    }
    return 0;
}

static int64_t index_of(const struct python_layout *layout, const struct python_frame *frame,
                        const uint8_t *code) {
    if (!layout->owner)
        return (int64_t)frame->instruction;
    uintptr_t first = frame->code + layout->instructions;
    /* The list of copies starts with its length. */
    if (frame->copy)
        peek(word_at(code, layout->copies) + (1 + (size_t)frame->copy) * sizeof(first), &first,
             sizeof(first));
    return (int64_t)(frame->instruction - first) / INSTRUCTION_UNIT;
}

bool python_code_describe(const struct python_layout *layout, const struct python_frame *frame,
                          struct python_place *place) {
    uint8_t code[CODE_BYTES];
    place->function = place->file = (struct text){0};
    place->line = 0;
    if (!peek(frame->code, code, layout->instructions))
        return true;
    int64_t index = index_of(layout, frame, code);
    if (layout->first_traced && !frame->of_generator && index < int_at(code, layout->first_traced))
        return false;
    place->function = read_string(layout, word_at(code, layout->name), &place->function_bytes);
    place->file = read_string(layout, word_at(code, layout->file), &place->file_bytes);

    struct content lines = bytes_content(layout, word_at(code, layout->lines), false);
    struct stream table = {lines.address, lines.bytes};
    int64_t line = int_at(code, layout->first_line);
    if (index >= 0)
        line = layout->owner ? line_at(&table, line, index) : old_line_at(&table, line, index);
    place->line = (uint32_t)MIN(MAX(line, 0), INT32_MAX);
    return true;
}
