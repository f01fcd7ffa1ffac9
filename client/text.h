/* A name on its way into a trace: bounded in length, and hashed so that it is sent only once. */
#pragma once

#include "record.h"

#include <stdbool.h>
#include <wchar.h>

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

/* A copy in one block for the caller to free, or NULL without memory. */
struct text *text_copy(const struct text *text);
