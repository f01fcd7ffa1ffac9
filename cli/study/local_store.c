#include "local_store.h"

#include "live_copy.h"

#include <inttypes.h>

int local_store_open(struct local_store *store, const struct arguments *arguments,
                     struct source source, struct failure *failure) {
    if (source.file) {
        store->path = source.file;
        snprintf(store->name, sizeof(store->name), "%s", source.file);
        return 0;
    }
    AUTO_HOME struct home home = NO_HOME;
    AUTO_TRACE struct trace *trace = NULL;
    struct row row;
    int r = home_open(&home, arguments, failure);
    if (r == 0)
        r = trace_open_session(&home, source.session, &trace, failure);
    if (r == 0)
        r = trace_query_row(trace, "SELECT id, state = 'recording' FROM session", &row, failure);
    if (r != 0)
        return r;
    snprintf(store->name, sizeof(store->name), "session %" PRId64, row.cells[0].integer);

    if (trace_sealed_fd(trace) < 0) {
        store->fd = live_copy_take(trace, failure);
        store->live = row.cells[1].integer;
    }
    /* It may have been sealed meanwhile, and the copy is then of two different moments. */
    if (trace_sealed_fd(trace) >= 0) {
        close_fd(&store->fd);
        store->live = false;
        store->fd = fcntl(trace_sealed_fd(trace), F_DUPFD_CLOEXEC, 0);
        if (store->fd < 0)
            return fail(failure, negative_errno(), "cannot read %s: %m", store->name);
    }
    return MIN(store->fd, 0);
}

void local_store_close(struct local_store *store) {
    close_fd(&store->fd);
}

int local_store_read(const struct local_store *store, struct reader **reader,
                     struct failure *failure) {
    return store->path ? reader_open_path(store->path, store->name, reader, failure)
                       : reader_open_fd(store->fd, store->name, store->live, reader, failure);
}
