/* Prints rows as a table, as CSV or as JSON, in bounded memory. Text stays text in each: it cannot
 * act on a terminal, become a spreadsheet formula, or break out of a JSON string. */
#pragma once

#include "reader.h"

enum format {
    FORMAT_TABLE,
    FORMAT_CSV,
    FORMAT_JSON
};

struct listing_style {
    enum format format;
    /* In a table, show columns named *_ns and *bytes with units, start_ns as a date, and at_ns in
     * seconds. */
    bool for_people;
    /* If not NULL, a table has this above it, is indented, and is left out if it has no rows. */
    const char *title;
};

struct listing;

/* Exits without memory, as do the sink's functions. */
struct listing *listing_new(FILE *out, struct listing_style style);
struct row_sink *listing_sink(struct listing *listing);

#define LISTING_COLUMNS(listing, ...)                                                    \
    listing_sink(listing)->columns(listing_sink(listing), (const char *[]){__VA_ARGS__}, \
                                   ARRAY_SIZE(((const char *[]){__VA_ARGS__})))
#define LISTING_ROW(listing, ...)                                                   \
    listing_sink(listing)->row(listing_sink(listing), (struct cell[]){__VA_ARGS__}, \
                               ARRAY_SIZE(((struct cell[]){__VA_ARGS__})))

/* Prints what is left, and frees the listing. JSON is closed only if it is `complete`, so that a
 * result that was cut short does not parse as a whole one. */
void listing_finish(struct listing *listing, bool complete);

/* A user's name, or else the number. The text lasts until the next call. */
struct cell cell_user(uint32_t uid);
