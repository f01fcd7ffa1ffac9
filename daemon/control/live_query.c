#include "live_query.h"

#include "log.h"
#include "query_child.h"

#include <inttypes.h>

struct child {
    LIST_ENTRY(child) link;
    uv_process_t process;
    uint64_t session_id;
    uid_t uid;
};

static LIST_HEAD(, child) children;

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

static void on_child_exit(uv_process_t *process, int64_t status, int signal) {
    struct child *child = process->data;
    LIST_REMOVE(child, link);
    uv_close((uv_handle_t *)process, on_closed);
}

static int spawn(struct connection *connection, uint64_t session_id, int channel) {
    const struct config *config = &connection->daemon->config;
    char path[PATH_MAX];
    char deadline[24];
    catalogue_store_path(config->state_dir, session_id, "", path);
    snprintf(deadline, sizeof(deadline), "%" PRIu64, config->query_deadline_ms);

    /* This very program, even if an upgrade has replaced its file. */
    uv_stdio_container_t stdio = {UV_INHERIT_FD, .data.fd = channel};
    uv_process_options_t options = {.exit_cb = on_child_exit,
                                    .file = "/proc/self/exe",
                                    .args =
                                        (char *[]){"gpud", QUERY_CHILD_FLAG, path, deadline, NULL},
                                    .stdio_count = 1,
                                    .stdio = &stdio};
    struct child *child = must_allocate(sizeof(*child));
    child->session_id = session_id;
    child->uid = connection->peer.uid;
    int r = uv_spawn(connection->daemon->loop, &child->process, &options);
    child->process.data = child;
    if (r < 0)
        uv_close((uv_handle_t *)&child->process, on_closed);
    else
        LIST_INSERT_HEAD(&children, child, link);
    return r;
}

void live_query_begin(struct connection *connection, uint64_t session_id) {
    const struct config *config = &connection->daemon->config;
    uint64_t count = 0;
    struct child *child;
    LIST_FOREACH (child, &children, link)
        count += child->uid == connection->peer.uid;
    if (count >= config->queries_per_user) {
        connection_send_error(connection, -EDQUOT,
                              "you have %" PRIu64 " live queries running, which is the limit "
                              "(queries_per_user in gpud.conf); wait for one to end",
                              count);
        return;
    }

    int ends[2] = {-1, -1};
    int r = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0
                ? negative_errno()
                : spawn(connection, session_id, ends[1]);
    close_fd(&ends[1]);
    if (r < 0) {
        close_fd(&ends[0]);
        connection_send_error(connection, r, "cannot start a live query: %s", uv_strerror(r));
        return;
    }
    Gpud__Opened opened = GPUD__OPENED__INIT;
    opened.session = session_id;
    opened.live = true;
    opened.deadline_ms = config->query_deadline_ms;
    connection_send(connection, MESSAGE(OPENED, opened, &opened), ends[0]);
}

void live_queries_end(uint64_t session_id) {
    struct child *child;
    LIST_FOREACH (child, &children, link)
        if (child->session_id == session_id)
            uv_process_kill(&child->process, SIGKILL);
}
