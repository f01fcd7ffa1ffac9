#include "excerpt.h"

#include "kernel_name.h"
#include "message.h"

#include <inttypes.h>
#include <string.h>

static int on_columns(struct row_sink *sink, const char *const *names, size_t count) {
    struct excerpt *excerpt = (struct excerpt *)sink;
    struct row_sink *listing = listing_sink(excerpt->listing);
    for (size_t i = 0; i < count && excerpt->style.format == FORMAT_TABLE; i++) {
        if (strcmp(names[i], "kernel") == 0)
            excerpt->kernel_column = i;
        if (strcmp(names[i], "range") == 0)
            excerpt->range_column = i;
    }
    return listing->columns(listing, names, count);
}

static int on_row(struct row_sink *sink, const struct cell *cells, size_t count) {
    struct excerpt *excerpt = (struct excerpt *)sink;
    struct row_sink *listing = listing_sink(excerpt->listing);
    size_t kernel = excerpt->kernel_column;
    size_t range = excerpt->range_column;
    if (excerpt->rows++ >= excerpt->limit)
        return 0;
    char briefs[2][BRIEF_NAME_BYTES];
    AUTO_FREE struct cell *shown = must(calloc(count, sizeof(*shown)));
    memcpy(shown, cells, count * sizeof(*shown));
    if (kernel < count && cells[kernel].type == CELL_TEXT)
        shown[kernel] = cell_text(kernel_name_brief(cells[kernel].bytes, briefs[0]));
    if (range < count && cells[range].type == CELL_TEXT)
        shown[range] = cell_text(name_cut(cells[range].bytes, briefs[1]));
    return listing->row(listing, shown, count);
}

void excerpt_open(struct excerpt *excerpt, FILE *out, struct listing_style style, uint64_t limit) {
    *excerpt = (struct excerpt){{on_columns, on_row},    out,   style,
                                listing_new(out, style), limit, .kernel_column = SIZE_MAX,
                                .range_column = SIZE_MAX};
}

void excerpt_close(struct excerpt *excerpt, bool complete, const char *more) {
    listing_finish(excerpt->listing, complete);
    if (excerpt->style.format == FORMAT_TABLE && excerpt->rows > excerpt->limit)
        fprintf(excerpt->out, "%s(%" PRIu64 " more: %s)\n", excerpt->style.title ? "  " : "",
                excerpt->rows - excerpt->limit, more);
}
