#include "commands.h"

#include "message.h"
#include "trace.h"

#include <string.h>

/* It has to fit in a frame. */
#define MAX_QUERY_BYTES 1000000

/* Returns the query for the caller to free, or NULL. */
static char *read_query(struct failure *failure) {
    char *text = calloc(1, MAX_QUERY_BYTES + 2);
    size_t size = text ? fread(text, 1, MAX_QUERY_BYTES + 1, stdin) : 0;
    if (!text || ferror(stdin))
        fail(failure, -EIO, "cannot read the query: %m");
    else if (size > MAX_QUERY_BYTES)
        fail(failure, -E2BIG, "the query is longer than %d bytes", MAX_QUERY_BYTES);
    else if (strlen(text) != size)
        fail(failure, -EINVAL, "the query is UTF-16, or not text; save it as UTF-8");
    else
        return text;
    free(text);
    return NULL;
}

int command_sql(const struct arguments *arguments) {
    if (arguments->count != 1)
        return say_usage("sql", "give one query, in quotes; a saved trace goes after --file");
    struct failure failure;
    bool from_input = strcmp(arguments->words[0], "-") == 0;
    AUTO_FREE char *input = from_input ? read_query(&failure) : NULL;
    if (from_input && !input)
        return say_failure(&failure);

    AUTO_HOME struct home home = NO_HOME;
    AUTO_TRACE struct trace *trace = NULL;
    int r = arguments->file ? trace_open_file(arguments->file, &trace, &failure)
                            : home_open(&home, arguments, &failure);
    if (r == 0 && !trace)
        r = trace_open_session(&home, arguments->session, &trace, &failure);
    if (r < 0)
        return say_failure(&failure);

    struct listing *listing = listing_new(stdout, (struct listing_style){arguments->format});
    r = trace_query(trace, input ? input : arguments->words[0], listing_sink(listing), &failure);
    listing_finish(listing, r == 0);
    fflush(stdout);
    return r < 0 ? say_failure(&failure) : EXIT_SUCCESS;
}
