/* A name on its way into a trace: bounded in length, and hashed so that it is sent only once. */
#pragma once

#include "base.h"
#include "record.h"

#include <stdbool.h>
#include <string.h>
#include <wchar.h>
#include <xxhash.h>

/* Borrows its bytes, which need no terminator. All zero means "no text". */
struct text {
    const char *bytes;
    uint64_t hash;
    uint32_t length;
    bool truncated;
};

/* Holds enough more than the limit to tell that a text was cut. */
struct text_buffer {
    char bytes[NAME_MAX_BYTES + 8];
};

/* Each takes NULL for no text, and reads little more than NAME_MAX_BYTES of a longer one. */
struct text text_of(const char *string);
struct text text_of_bytes(const char *bytes, size_t length);
struct text text_of_wide(const wchar_t *string, struct text_buffer *buffer);

/* As text_of, for each range and launch: a short name never leaves the registers. */
INLINE struct text text_of_hot(const char *string) {
    size_t length = string ? strnlen(string, NAME_MAX_BYTES + 1) : 0;
    if (__builtin_expect(!string || length > 128, 0))
        return text_of_bytes(string, length);
    return (struct text){string, XXH3_64bits(string, length), (uint32_t)length};
}

/* A copy in one block for the caller to free, or NULL without memory. */
struct text *text_copy(const struct text *text);
