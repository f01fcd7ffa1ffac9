/* A listing of a result's first rows. In a table, the texts of the columns "kernel" and "range" are
 * brief, and a last line says how many rows were left out. */
#pragma once

#include "listing.h"

#define DEFAULT_TABLE_ROWS 25

struct excerpt {
    struct row_sink sink;
    FILE *out;
    struct listing_style style;
    struct listing *listing;
    uint64_t limit;
    uint64_t rows; /* that were offered */
    size_t kernel_column;
    size_t range_column;
};

void excerpt_open(struct excerpt *excerpt, FILE *out, struct listing_style style, uint64_t limit);
/* `more` says how to see the rest. */
void excerpt_close(struct excerpt *excerpt, bool complete, const char *more);

/* For what --limit gave, or 0. */
static inline uint64_t excerpt_limit(uint64_t given, enum format format) {
    return given ? given : format == FORMAT_TABLE ? DEFAULT_TABLE_ROWS : UINT64_MAX;
}
