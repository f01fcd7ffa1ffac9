/* Reads DWARF's encodings from a stretch of memory, and never beyond it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* After a read past the end it is `broken` and empty, and reads give 0. */
struct reader {
    const uint8_t *at;
    const uint8_t *end;
    bool broken;
};

/* Splits the next bytes off. */
static inline struct reader read_part(struct reader *reader, uint64_t size) {
    if (size > (size_t)(reader->end - reader->at)) {
        *reader = (struct reader){reader->end, reader->end, true};
        return *reader;
    }
    reader->at += size;
    return (struct reader){reader->at - size, reader->at};
}

static inline uint64_t read_fixed(struct reader *reader, size_t size) {
    struct reader part = read_part(reader, size);
    uint64_t value = 0;
    while (part.end > part.at)
        value = value << 8 | *--part.end;
    return value;
}

static inline uint64_t read_leb128(struct reader *reader, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = read_fixed(reader, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) ? value | ~UINT64_C(0x7f) << shift : value;
    }
    read_part(reader, UINT64_MAX);
    return 0;
}

static inline const char *read_string(struct reader *reader) {
    size_t length = strnlen((const char *)reader->at, reader->end - reader->at);
    struct reader part = read_part(reader, length + 1);
    return part.broken ? "" : (const char *)part.at;
}
