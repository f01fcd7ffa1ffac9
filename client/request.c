#include "request.h"

#include "client.h"
#include "daemon_link.h"

#include <string.h>

#define START_NS (10 * NS_PER_S)
#define STOP_NS (30 * NS_PER_S)
#define KNOWN_FLAGS                                                                    \
    (GPUD_ALL_API_CALLS | GPUD_PROFILER_RANGE | GPUD_ARGUMENTS | GPUD_WAIT_WHEN_FULL | \
     GPUD_WHOLE_GRAPHS | GPUD_STACKS)

static int ask(const Gpud__Message *request, int64_t timeout_ns, Gpud__Message **reply) {
    BORROW_THREAD();
    int64_t deadline_ns = monotonic_ns() + timeout_ns;
    AUTO_CLOSE int fd = -1;
    /* A signal ends the wait early. */
    while ((fd = endpoint_connect(daemon_link_endpoint(), deadline_ns - monotonic_ns())) ==
               -EAGAIN &&
           monotonic_ns() < deadline_ns)
        nap_ns(NS_PER_MS);
    if (fd < 0)
        return fd == -EAGAIN ? -ETIMEDOUT : fd;

    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    int r = frame_send(fd, MESSAGE(HELLO, hello, &hello), -1, deadline_ns);
    if (r == 0)
        r = frame_send(fd, request, -1, deadline_ns);

    struct frame_reader reader;
    frame_reader_init(&reader, FRAME_REQUEST_MAX_BYTES);
    while (r == 0 && (!*reply || (*reply)->body_case == GPUD__MESSAGE__BODY_WELCOME)) {
        free_message(reply);
        r = frame_receive(&reader, fd, deadline_ns, reply, NULL);
    }
    frame_reader_reset(&reader);
    if (r == 0 && (*reply)->body_case == GPUD__MESSAGE__BODY_ERROR)
        return (*reply)->error->code > 0 ? -(*reply)->error->code : -EIO;
    return r;
}

/* Takes an older caller's shorter struct, and a newer one's if it asks for nothing more. */
static int read_options(const struct gpud_options *given, struct gpud_options *options) {
    *options = (struct gpud_options){0};
    if (!given)
        return 0;
    if (given->size < sizeof(given->size) || given->size > 4096)
        return -EINVAL;
    for (size_t i = sizeof(*options); i < given->size; i++)
        if (((const char *)given)[i])
            return -EINVAL;
    memcpy(options, given, MIN(given->size, sizeof(*options)));
    return options->flags & ~(uint64_t)KNOWN_FLAGS || options->stack_interval > MAX_STACK_INTERVAL
               ? -EINVAL
               : 0;
}

int request_start(const struct gpud_options *options) {
    struct gpud_options wanted;
    int r = read_options(options, &wanted);
    if (r < 0)
        return r;

    Gpud__Options settings = GPUD__OPTIONS__INIT;
    settings.all_api_calls = (wanted.flags & GPUD_ALL_API_CALLS) != 0;
    settings.profiler_range = (wanted.flags & GPUD_PROFILER_RANGE) != 0;
    settings.arguments = (wanted.flags & GPUD_ARGUMENTS) != 0;
    settings.wait_when_full = (wanted.flags & GPUD_WAIT_WHEN_FULL) != 0;
    settings.whole_graphs = (wanted.flags & GPUD_WHOLE_GRAPHS) != 0;
    if (wanted.flags & GPUD_STACKS)
        settings.stack_interval = (uint32_t)MAX(wanted.stack_interval, 1);
    Gpud__StartRequest request = GPUD__START_REQUEST__INIT;
    request.options = &settings;
    request.duration_ms = wanted.duration_ms;
    request.wait = true;
    request.command = program_invocation_short_name;

    daemon_link_hurry();
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    r = ask(MESSAGE(START_REQUEST, start_request, &request), START_NS, &reply);
    if (r < 0)
        return r;
    if (reply->body_case != GPUD__MESSAGE__BODY_STARTED)
        return -EBADMSG;
    return reply->started->n_pending_pids ? -ETIMEDOUT : 0;
}

int request_stop(void) {
    Gpud__StopRequest request = GPUD__STOP_REQUEST__INIT;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    return ask(MESSAGE(STOP_REQUEST, stop_request, &request), STOP_NS, &reply);
}
