#include "attacher.h"

#include "attach/helper.h"
#include "endpoint.h"
#include "log.h"
#include "siblings.h"

#include <stdarg.h>
#include <string.h>

#define MAX_HELPERS 16
#define MAX_HELPERS_PER_USER 8
#define MAX_JOBS_PER_USER 1024
#define PATIENCE_MS ((ATTACH_HELPER_LIMIT_S + 5) * 1000)

struct job {
    TAILQ_ENTRY(job) link;
    struct daemon *daemon;
    struct attach_order order;
    char command[32];
    bool over_limit;
    bool running;

    int channel;
    struct frame_reader reader;
    int open_handles;
    uv_timer_t timer; /* for its turn, and then for its deadline */
    uv_poll_t poll;
    uv_process_t child;
};

static TAILQ_HEAD(, job) jobs = TAILQ_HEAD_INITIALIZER(jobs);

const char *attach_ban(const struct config *config, const struct peer *caller) {
    if (config->attach == POLICY_OFF)
        return "attaching is turned off (attach = off in gpud.conf)";
    if (config->attach == POLICY_ROOT && !caller->admin)
        return "only administrators may attach (attach = root in gpud.conf)";
    return NULL;
}

static void on_handle_closed(uv_handle_t *handle) {
    struct job *job = handle->data;
    if (--job->open_handles)
        return;
    close_fd(&job->channel);
    frame_reader_reset(&job->reader);
    procfs_let_go(&job->order.process);
    free(job);
}

static void write_log(const struct job *job, const Gpud__AttachResult *result) {
    const struct attach_order *order = &job->order;
    if (order->examine)
        log_info("examined process %d (%s) for user %u", order->process.pid, job->command,
                 order->caller.uid);
    else if (result->code)
        log_audit("did not attach to process %d (%s) for user %u: it %s", order->process.pid,
                  job->command, order->caller.uid, result->text);
    else if (result->tid)
        log_audit(
            "attached to process %d (%s) for user %u, holding its thread %u for under %.1f ms",
            order->process.pid, job->command, order->caller.uid, result->tid,
            (result->held_us + 50) / 1000.0);
}

static void on_turn(uv_timer_t *timer);

static void finish(struct job *job, const Gpud__AttachResult *result) {
    TAILQ_REMOVE(&jobs, job, link);
    write_log(job, result);
    job->order.done(job->order.context, result);
    uv_close((uv_handle_t *)&job->timer, on_handle_closed);
    if (job->poll.data)
        uv_close((uv_handle_t *)&job->poll, on_handle_closed);

    struct job *next;
    TAILQ_FOREACH (next, &jobs, link)
        if (job->running && !next->running)
            uv_timer_start(&next->timer, on_turn, 0, 0);
}

/* `error` is 0 or a negative errno. */
PRINTF_LIKE(3, 4) static void finish_with(struct job *job, int error, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    Gpud__AttachResult result = GPUD__ATTACH_RESULT__INIT;
    result.code = -error;
    result.text = text;
    finish(job, &result);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    struct job *job = poll->data;
    AUTO_MESSAGE Gpud__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    int r = frame_read(&job->reader, job->channel, &message, &fd);
    if (r == -EAGAIN && status == 0)
        return;
    if (r < 0 || message->body_case != GPUD__MESSAGE__BODY_ATTACH_RESULT) {
        finish_with(job, -ECHILD, "did not connect, because gpud's attach helper died; try again");
        return;
    }
    bool connects = !message->attach_result->code && !job->order.examine;
    if (connects && fd >= 0)
        connection_adopt(job->daemon, take_fd(&fd));
    if (connects && !connection_of(&job->order.process))
        finish_with(job, -ECONNRESET,
                    "took libgpud.so, but did not stay connected; see the daemon's log");
    else
        finish(job, message->attach_result);
}

static void on_deadline(uv_timer_t *timer) {
    struct job *job = timer->data;
    if (job->child.data && !uv_is_closing((uv_handle_t *)&job->child))
        uv_process_kill(&job->child, SIGKILL);
    finish_with(job, -ETIMEDOUT, "was given up on, because gpud's attach helper did not answer");
}

static void on_child_exit(uv_process_t *child, int64_t status, int signal) {
    uv_close((uv_handle_t *)child, on_handle_closed);
}

/* Returns the channel, or a negative errno. */
static int spawn_helper(struct job *job) {
    char path[PATH_MAX];
    struct failure failure;
    int r = sibling_path(SIBLING_HELPER, path, &failure);
    if (r < 0) {
        log_error("%s", failure.text);
        return r;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return negative_errno();
    uv_stdio_container_t stdio[] = {{UV_INHERIT_FD, .data.fd = ends[1]},
                                    {UV_IGNORE},
                                    {UV_INHERIT_FD, .data.fd = STDERR_FILENO}};
    /* Detached, so that Ctrl-Z on the daemon cannot stop it while it holds a thread. */
    uv_process_options_t options = {.exit_cb = on_child_exit,
                                    .file = path,
                                    .args = (char *[]){"gpud-attach", NULL},
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = ARRAY_SIZE(stdio),
                                    .stdio = stdio};
    r = uv_spawn(job->daemon->loop, &job->child, &options);
    job->child.data = job;
    job->open_handles++;
    close(ends[1]);
    if (r == 0)
        return ends[0];
    close(ends[0]);
    uv_close((uv_handle_t *)&job->child, on_handle_closed);
    return r;
}

static int start_helper(struct job *job) {
    struct endpoint service;
    const char *path = job->daemon->attach_socket;
    if (path)
        endpoint_resolve(&service, path);
    job->channel = path ? endpoint_connect(&service, 0) : spawn_helper(job);
    if (job->channel < 0)
        return job->channel;

    const struct attach_order *order = &job->order;
    Gpud__AttachJob message = GPUD__ATTACH_JOB__INIT;
    message.pid = (uint32_t)order->process.pid;
    message.uid = order->caller.uid;
    message.gid = order->caller.gid;
    message.admin = order->caller.admin;
    message.examine = order->examine;
    message.for_watch = order->for_watch;
    /* An empty socket takes this at once. */
    int r = frame_send(job->channel, MESSAGE(ATTACH_JOB, attach_job, &message),
                       order->process.pidfd, monotonic_ns());
    if (r == 0)
        r = uv_poll_init(job->daemon->loop, &job->poll, job->channel);
    if (r < 0)
        return r;
    job->poll.data = job;
    job->open_handles++;
    job->running = true;
    if (!order->examine)
        log_audit("attaching to process %d (%s) for user %u", order->process.pid, job->command,
                  order->caller.uid);
    uv_timer_start(&job->timer, on_deadline, PATIENCE_MS, 0);
    return uv_poll_start(&job->poll, UV_READABLE, on_readable);
}

static bool must_wait(const struct job *job) {
    int all = 0;
    int of_user = 0;
    const struct job *other;
    TAILQ_FOREACH (other, &jobs, link) {
        if (other->running && other->order.process.pid == job->order.process.pid)
            return true;
        all += other->running;
        of_user += other->running && other->order.caller.uid == job->order.caller.uid;
    }
    return all >= MAX_HELPERS || of_user >= MAX_HELPERS_PER_USER;
}

static void on_turn(uv_timer_t *timer) {
    struct job *job = timer->data;
    const char *ban = attach_ban(&job->daemon->config, &job->order.caller);
    const char *socket_path = job->daemon->attach_socket;
    int r;
    if (!job->order.examine && connection_of(&job->order.process))
        finish_with(job, 0, "was connected");
    else if (ban)
        finish_with(job, -EACCES,
                    "does not have libgpud.so, and %s; launch it with gpuctl run --idle", ban);
    else if (job->daemon->stopping)
        finish_with(job, -ESHUTDOWN, "was left alone, because the daemon is stopping");
    else if (job->over_limit)
        finish_with(job, -EDQUOT, "was left alone, because you have %d attaches waiting",
                    MAX_JOBS_PER_USER);
    else if (job->order.process.pidfd < 0)
        finish_with(job, -ENOSYS, "cannot be attached to without pidfds, which came in Linux 5.3");
    else if (!must_wait(job) && (r = start_helper(job)) < 0)
        finish_with(job, r, "was left alone, because gpud's attach helper did not start: %s%s",
                    strerror(-r),
                    socket_path ? "; see systemctl status gpud-profiler-attach.socket" : "");
}

void attach_begin(struct daemon *daemon, const struct attach_order *order) {
    int count = 0;
    const struct job *other;
    TAILQ_FOREACH (other, &jobs, link)
        count += other->order.caller.uid == order->caller.uid;

    struct process_facts facts;
    procfs_describe(&order->process, &facts);
    struct job *job = must_allocate(sizeof(*job));
    *job = (struct job){.daemon = daemon,
                        .order = *order,
                        .over_limit = count >= MAX_JOBS_PER_USER,
                        .channel = -1,
                        .open_handles = 1,
                        .timer.data = job};
    snprintf(job->command, sizeof(job->command), "%.16s", facts.command);
    frame_reader_init(&job->reader, FRAME_REQUEST_MAX_BYTES);
    TAILQ_INSERT_TAIL(&jobs, job, link);
    uv_timer_init(daemon->loop, &job->timer);
    uv_timer_start(&job->timer, on_turn, 0, 0);
}
