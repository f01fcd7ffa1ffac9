#include "payload.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#define MAX_NESTING 4
#define MAX_INDEXED 32 /* members that a later array's length can refer to */
#define ARRAY_KIND_MASK (UINT64_C(7) << 4)
#define EVENT_ROLE_MASK (UINT64_C(3) << 10)
#define INDIRECT_FLAGS                                                            \
    (NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE | \
     NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE)

enum form {
    FORM_UNKNOWN,
    FORM_SIGNED,
    FORM_UNSIGNED,
    FORM_REAL,
    FORM_OPAQUE,
    FORM_CHARACTERS, /* `size` of them, in place */
    FORM_STRING_POINTER,
    FORM_REGISTERED,
    FORM_ENUM,
    FORM_NESTED
};

struct shape {
    enum form form;
    size_t size;
    size_t alignment;
    const struct schema *schema;
};

#define TYPE(NAME, FORM, size) [NVTX_PAYLOAD_ENTRY_TYPE_##NAME] = {FORM_##FORM, size}

static const struct {
    uint8_t form;
    uint8_t size;
} types[] = {
    TYPE(CHAR, SIGNED, 1),         TYPE(UCHAR, UNSIGNED, 1),
    TYPE(SHORT, SIGNED, 2),        TYPE(USHORT, UNSIGNED, 2),
    TYPE(INT, SIGNED, 4),          TYPE(UINT, UNSIGNED, 4),
    TYPE(LONG, SIGNED, 8),         TYPE(ULONG, UNSIGNED, 8),
    TYPE(LONGLONG, SIGNED, 8),     TYPE(ULONGLONG, UNSIGNED, 8),
    TYPE(INT8, SIGNED, 1),         TYPE(UINT8, UNSIGNED, 1),
    TYPE(INT16, SIGNED, 2),        TYPE(UINT16, UNSIGNED, 2),
    TYPE(INT32, SIGNED, 4),        TYPE(UINT32, UNSIGNED, 4),
    TYPE(INT64, SIGNED, 8),        TYPE(UINT64, UNSIGNED, 8),
    TYPE(FLOAT, REAL, 4),          TYPE(DOUBLE, REAL, 8),
    TYPE(LONGDOUBLE, OPAQUE, 16),  TYPE(SIZE, UNSIGNED, 8),
    TYPE(ADDRESS, UNSIGNED, 8),    TYPE(WCHAR, UNSIGNED, 4),
    TYPE(CHAR8, UNSIGNED, 1),      TYPE(CHAR16, UNSIGNED, 2),
    TYPE(CHAR32, UNSIGNED, 4),     TYPE(BYTE, UNSIGNED, 1),
    TYPE(INT128, OPAQUE, 16),      TYPE(UINT128, OPAQUE, 16),
    TYPE(FLOAT16, OPAQUE, 2),      TYPE(FLOAT32, REAL, 4),
    TYPE(FLOAT64, REAL, 8),        TYPE(FLOAT128, OPAQUE, 16),
    TYPE(BF16, OPAQUE, 2),         TYPE(TF32, OPAQUE, 4),
    TYPE(CATEGORY, UNSIGNED, 4),   TYPE(COLOR_ARGB, UNSIGNED, 4),
    TYPE(SCOPE_ID, UNSIGNED, 8),   TYPE(PID_UINT32, UNSIGNED, 4),
    TYPE(PID_UINT64, UNSIGNED, 8), TYPE(TID_UINT32, UNSIGNED, 4),
    TYPE(TID_UINT64, UNSIGNED, 8), TYPE(NVTX_REGISTERED_STRING_HANDLE, REGISTERED, 8),
};

struct reading {
    const struct domain *domain;
    struct event *event;
    char *json;
    size_t length; /* past the buffer's size once the text no longer fits */
};

static void put_bytes(struct reading *reading, const char *bytes, size_t count) {
    if (reading->length + count <= PAYLOAD_JSON_BYTES)
        memcpy(reading->json + reading->length, bytes, count);
    reading->length += count;
}

PRINTF_LIKE(2, 3) static void put(struct reading *reading, const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    put_bytes(reading, text, strlen(text));
}

static void put_string(struct reading *reading, const struct text *text) {
    if (!text || !text->bytes) {
        put(reading, "null");
        return;
    }
    put_bytes(reading, "\"", 1);
    for (uint32_t i = 0; i < text->length; i++) {
        unsigned char byte = (unsigned char)text->bytes[i];
        if (byte < ' ' || byte == '"' || byte == '\\')
            put(reading, "\\u%04x", byte);
        else
            put_bytes(reading, &text->bytes[i], 1);
    }
    put_bytes(reading, "\"", 1);
}

static void put_real(struct reading *reading, const uint8_t *data, size_t size) {
    float narrow;
    double value;
    if (size == sizeof(narrow)) {
        memcpy(&narrow, data, sizeof(narrow));
        value = narrow;
    } else {
        memcpy(&value, data, sizeof(value));
    }
    char text[40];
    snprintf(text, sizeof(text), "%.*g", size == sizeof(narrow) ? 9 : 17, value);
    /* The application may have set a locale with a decimal comma. */
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    put(reading, "%s", isfinite(value) ? text : "null");
}

static void put_separator(struct reading *reading) {
    if (reading->length <= PAYLOAD_JSON_BYTES && !strchr("{[", reading->json[reading->length - 1]))
        put_bytes(reading, ",", 1);
}

/* Both architectures that CUDA runs on are little-endian. */
static uint64_t read_unsigned(const uint8_t *data, size_t size) {
    uint64_t value = 0;
    memcpy(&value, data, MIN(size, sizeof(value)));
    return value;
}

static const void *read_pointer(const uint8_t *data) {
    const void *pointer;
    memcpy(&pointer, data, sizeof(pointer));
    return pointer;
}

static void put_enum(struct reading *reading, const struct schema *schema, uint64_t value) {
    for (size_t i = 0; i < schema->count; i++) {
        if (read_unsigned((const uint8_t *)&schema->entries[i].detail, schema->size) == value) {
            put_string(reading, schema->entries[i].name);
            return;
        }
    }
    put(reading, "%" PRIu64, value);
}

static bool is_string(const struct schema_entry *entry) {
    return entry->type == NVTX_PAYLOAD_ENTRY_TYPE_CSTRING ||
           entry->type == NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8;
}

/* Of one element. Nesting is bounded by `depth`, since a layout can name itself. */
static struct shape shape_of(const struct domain *domain, const struct schema_entry *entry,
                             int depth) {
    if (entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER)
        return (struct shape){is_string(entry) ? FORM_STRING_POINTER : FORM_UNSIGNED, 8, 8};
    if (entry->flags & INDIRECT_FLAGS)
        return (struct shape){FORM_UNKNOWN};
    if (is_string(entry))
        return entry->detail || entry->flags & ARRAY_KIND_MASK
                   ? (struct shape){FORM_CHARACTERS, 1, 1}
                   : (struct shape){FORM_STRING_POINTER, 8, 8};
    if (entry->type < ARRAY_SIZE(types))
        return (struct shape){types[entry->type].form, types[entry->type].size,
                              types[entry->type].size};

    const struct schema *schema = schema_find(domain, entry->type);
    if (!schema || !schema->size || depth >= MAX_NESTING)
        return (struct shape){FORM_UNKNOWN};
    if (schema->is_enum)
        return (struct shape){FORM_ENUM, schema->size, schema->size, schema};
    size_t alignment = 1;
    for (size_t i = 0; i < schema->count; i++) {
        struct shape member = shape_of(domain, &schema->entries[i], depth + 1);
        alignment = MAX(alignment, member.alignment);
    }
    if (schema->packing)
        alignment = MIN(alignment, schema->packing);
    return (struct shape){schema->is_union ? FORM_OPAQUE : FORM_NESTED, schema->size, alignment,
                          schema};
}

static void put_members(struct reading *reading, const struct schema *schema, const uint8_t *data,
                        size_t size, int depth);

/* Returns whether the element is text, and then gives it. */
static bool read_text(const struct shape *shape, const uint8_t *data, struct text *text) {
    switch (shape->form) {
    case FORM_CHARACTERS:
        *text = text_of_bytes((const char *)data, strnlen((const char *)data, shape->size));
        return true;
    case FORM_STRING_POINTER:
        *text = text_of(read_pointer(data));
        return true;
    case FORM_REGISTERED:
        *text = read_pointer(data) ? *registry_text(read_pointer(data)) : (struct text){0};
        return true;
    default:
        return false;
    }
}

static void put_element(struct reading *reading, const struct shape *shape, const uint8_t *data,
                        int depth) {
    struct text text;
    if (read_text(shape, data, &text)) {
        put_string(reading, &text);
    } else if (shape->form == FORM_UNSIGNED) {
        put(reading, "%" PRIu64, read_unsigned(data, shape->size));
    } else if (shape->form == FORM_SIGNED) {
        unsigned unused_bits = 64 - 8 * (unsigned)shape->size;
        put(reading, "%" PRId64,
            (int64_t)(read_unsigned(data, shape->size) << unused_bits) >> unused_bits);
    } else if (shape->form == FORM_REAL) {
        put_real(reading, data, shape->size);
    } else if (shape->schema && shape->form == FORM_ENUM) {
        put_enum(reading, shape->schema, read_unsigned(data, shape->size));
    } else if (shape->schema && shape->form == FORM_NESTED) {
        put_bytes(reading, "{", 1);
        put_members(reading, shape->schema, data, shape->size, depth + 1);
        put_bytes(reading, "}", 1);
    } else {
        put(reading, "null");
    }
}

/* Where a member lies in its payload. */
struct extent {
    struct shape shape;
    bool is_array;
    size_t count;
    size_t size;
};

/* Returns false if the member's size is unknown, or more than the `room` left at `data`. */
static bool measure(const struct schema_entry *entry, const uint64_t *earlier, const uint8_t *data,
                    size_t room, struct extent *extent) {
    size_t element = extent->shape.size;
    size_t most = room / element;
    size_t terminators = 0;
    uint64_t kind = entry->flags & INDIRECT_FLAGS ? 0 : entry->flags & ARRAY_KIND_MASK;
    extent->is_array = kind || extent->shape.form == FORM_CHARACTERS;
    if (!extent->is_array) {
        extent->count = 1;
    } else if (!kind || kind == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE) {
        extent->count = entry->detail;
    } else if (kind == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX && entry->detail < MAX_INDEXED) {
        extent->count = earlier[entry->detail];
    } else if (kind == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED && !entry->detail) {
        terminators = 1;
        while (extent->count < most && read_unsigned(data + extent->count * element, element))
            extent->count++;
    } else {
        return false;
    }
    if (extent->count > most)
        return false;
    extent->size = MIN((extent->count + terminators) * element, room);
    if (extent->shape.form == FORM_CHARACTERS) {
        extent->shape.size = extent->count;
        extent->count = 1;
        extent->is_array = false;
    }
    return true;
}

static void put_key(struct reading *reading, const struct schema_entry *entry, size_t index) {
    put_separator(reading);
    if (entry->name)
        put_string(reading, entry->name);
    else
        put(reading, "\"%zu\"", index);
    put_bytes(reading, ":", 1);
}

static void put_value(struct reading *reading, const struct extent *extent, const uint8_t *data,
                      int depth) {
    if (!extent->is_array) {
        put_element(reading, &extent->shape, data, depth);
        return;
    }
    put_bytes(reading, "[", 1);
    for (size_t i = 0; i < extent->count && reading->length <= PAYLOAD_JSON_BYTES; i++) {
        put_separator(reading);
        put_element(reading, &extent->shape, data + i * extent->shape.size, depth);
    }
    put_bytes(reading, "]", 1);
}

static void put_members(struct reading *reading, const struct schema *schema, const uint8_t *data,
                        size_t size, int depth) {
    uint64_t earlier[MAX_INDEXED] = {0};
    size_t next = 0; /* SIZE_MAX after a member of unknown size */
    for (size_t i = 0; i < schema->count; i++) {
        const struct schema_entry *entry = &schema->entries[i];
        struct extent extent = {shape_of(reading->domain, entry, depth)};
        size_t alignment = MIN(extent.shape.alignment, schema->packing ? schema->packing : 16);
        size_t offset = entry->offset;
        if (!offset)
            offset = next == SIZE_MAX || !alignment ? SIZE_MAX : roundup(next, alignment);
        bool readable = extent.shape.size && offset <= size &&
                        measure(entry, earlier, data + offset, size - offset, &extent);
        next = readable ? offset + extent.size : SIZE_MAX;
        if (readable && i < MAX_INDEXED)
            earlier[i] = read_unsigned(data + offset, extent.size);

        bool is_message = (entry->flags & EVENT_ROLE_MASK) == NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE;
        if ((is_message && readable && !extent.is_array &&
             read_text(&extent.shape, data + offset, &reading->event->name)) ||
            entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_HIDE)
            continue;
        put_key(reading, entry, i);
        if (readable)
            put_value(reading, &extent, data + offset, depth);
        else
            put(reading, "null");
    }
}

static void put_payload(struct reading *reading, const nvtxPayloadData_t *payload) {
    if (!payload->payload)
        return;
    const struct schema *schema = schema_find(reading->domain, payload->schemaId);
    if (schema && !schema->is_enum && !schema->is_union) {
        /* A size of -1 asks the tool to work it out. */
        size_t size = payload->size == SIZE_MAX ? schema->size : payload->size;
        put_members(reading, schema, payload->payload, size, 0);
        return;
    }

    /* A payload may also be one bare value, with its type in place of a schema. */
    struct schema_entry bare = {.type = payload->schemaId};
    if (is_string(&bare))
        bare.detail = MIN(payload->size, NAME_MAX_BYTES);
    struct extent extent = {shape_of(reading->domain, &bare, 0)};
    put_separator(reading);
    if (extent.shape.size && measure(&bare, NULL, payload->payload, payload->size, &extent)) {
        put(reading, "\"value\":");
        put_value(reading, &extent, payload->payload, 0);
    } else {
        put(reading, "\"unreadable_schema\":%" PRIu64, payload->schemaId);
    }
}

__attribute__((noinline)) void payload_read(const struct domain *domain,
                                            const nvtxPayloadData_t *payloads, size_t count,
                                            struct payload_buffer *buffer, struct event *event) {
    if (!payloads || !count)
        return;
    struct reading reading = {domain, event, buffer->bytes};
    put_bytes(&reading, "{", 1);
    for (size_t i = 0; i < count; i++)
        put_payload(&reading, &payloads[i]);
    put_bytes(&reading, "}", 1);
    if (reading.length > PAYLOAD_JSON_BYTES) {
        reading.length = 0;
        put(&reading, "{\"too_long\":\"over %d bytes as JSON\"}", PAYLOAD_JSON_BYTES);
    }
    event->payload.type = VALUE_TEXT;
    buffer->json = text_of_bytes(buffer->bytes, reading.length);
    event->payload.json = &buffer->json;
}
