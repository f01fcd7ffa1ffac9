#include "daemon_link.h"

#include "client.h"
#include "cupti/collector.h"
#include "cupti/library.h"
#include "cupti/release.h"
#include "nvtx/revive.h"
#include "session.h"
#include "stacks/module_list.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SEND_NS (100 * NS_PER_MS)
#define RECONNECT_NS NS_PER_S
#define SUPPLY_NS (3 * NS_PER_S)
#define MOVE_NS (5 * NS_PER_S)
#define MAX_DRAIN_MS 10000
#define COMMAND_LINE_BYTES 4096

/* Set by daemon_link_start, and then the thread's alone. */
static struct endpoint endpoint;
static struct ticket ticket; /* its session is 0 unless it is still to be joined */
static char rank[32];
static char job[JOB_BYTES];
static bool opts_out;
static int socket_fd = -1;
static struct stat socket_identity;
static struct frame_reader reader = {.max_bytes = FRAME_REQUEST_MAX_BYTES, .passed_fd = -1};
static uint64_t joined;     /* the latest session, which may have ended */
static Gpud__Presence told; /* what the daemon last heard */

static bool attached;            /* now or earlier */
static Gpud__Message *put_aside; /* what came in place of a CuptiOffer */
static __thread bool is_link_thread;

static atomic_int handed_fd = -1;
static atomic_int moving_fd = -1;
static _Atomic pid_t greeted_pid; /* the daemon's, or 0 */
static sem_t hurry;

/* It is 0 for a peer in another PID namespace. */
static pid_t peer_pid(int fd) {
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer.pid;
}

/* Applications close descriptors that they did not open, and the number is then reused. */
static bool socket_is_ours(void) {
    struct stat now;
    return socket_fd >= 0 && fstat(socket_fd, &now) == 0 && now.st_ino == socket_identity.st_ino &&
           now.st_dev == socket_identity.st_dev;
}

bool daemon_link_finds_hang_up(void) {
    return is_link_thread &&
           (!socket_is_ours() || poll(&(struct pollfd){.fd = socket_fd}, 1, 0) > 0);
}

static void forget_socket(void) {
    if (socket_is_ours())
        close(socket_fd);
    socket_fd = -1;
    greeted_pid = 0;
}

static void disconnect(void) {
    forget_socket();
    frame_reader_reset(&reader);
    free_message(&put_aside);
    session_end(0);
}

static void send_message(const Gpud__Message *message, int passed_fd) {
    if (!socket_is_ours() ||
        frame_send(socket_fd, message, passed_fd, monotonic_ns() + SEND_NS) < 0)
        disconnect();
}

/* Takes over the socket, which may be a negative errno. */
static int greet(int connected, bool joining) {
    AUTO_CLOSE int fd = connected;
    if (fd < 0)
        return fd;
    /* Stay clear of standard streams that the application has closed, and may still print to. */
    socket_fd = fd > STDERR_FILENO ? take_fd(&fd) : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (socket_fd < 0 || fstat(socket_fd, &socket_identity) < 0)
        return negative_errno();

    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.traceable = true;
    hello.command = program_invocation_short_name;
    hello.inner_pid = (uint32_t)getpid();
    hello.rank = rank;
    hello.job = job;
    hello.opts_out = opts_out;
    hello.joining = joining;
    hello.attached = attached;
    gpud__presence__init(&told);
    send_message(MESSAGE(HELLO, hello, &hello), -1);
    if (socket_fd < 0)
        return -EPIPE;
    greeted_pid = peer_pid(socket_fd);
    return 0;
}

/* The helper waits for a NUL, or for the text of a refusal. */
static void adopt_handed_socket(void) {
    static const char busy[] = "is in a session of another daemon; stop that first";
    AUTO_CLOSE int fd = atomic_exchange(&handed_fd, -1);
    if (fd >= 0 && session_id()) {
        frame_write(fd, (const uint8_t *)busy, strlen(busy), -1);
    } else if (fd >= 0 && frame_write(fd, (const uint8_t *)"", 1, -1) == 1) {
        disconnect();
        ticket.session = 0;
        attached = true;
        greet(take_fd(&fd), false);
    }
}

static void adopt_moving_socket(void) {
    AUTO_CLOSE int fd = atomic_exchange(&moving_fd, -1);
    if (fd < 0 || session_id() || peer_pid(fd) == greeted_pid)
        return;
    disconnect();
    ticket.session = 0;
    greet(take_fd(&fd), false);
}

/* This is called from inside the session, so a failure must not end that. The next read sees it. */
static int fetch_cupti(int major, char path[PATH_MAX]) {
    Gpud__CuptiRequest request = GPUD__CUPTI_REQUEST__INIT;
    request.major = (uint32_t)major;
    int64_t deadline_ns = monotonic_ns() + SUPPLY_NS;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    AUTO_CLOSE int fd = -1;
    if (!is_link_thread || !attached || put_aside || !socket_is_ours() ||
        frame_send(socket_fd, MESSAGE(CUPTI_REQUEST, cupti_request, &request), -1, deadline_ns) <
            0 ||
        frame_receive(&reader, socket_fd, deadline_ns, &reply, &fd) < 0)
        return -1;
    if (reply->body_case == GPUD__MESSAGE__BODY_CUPTI_OFFER) {
        snprintf(path, PATH_MAX, "%s", reply->cupti_offer->path);
        return take_fd(&fd);
    }
    put_aside = reply;
    reply = NULL;
    return -1;
}

static void join(uint64_t id, uint64_t token, const Gpud__Options *options) {
    Gpud__Join message = GPUD__JOIN__INIT;
    message.session = joined = id;
    message.token = token;
    message.time_ns = monotonic_ns();

    char command_line[COMMAND_LINE_BYTES];
    if (options->arguments) {
        size_t length = read_small_file("/proc/self/cmdline", command_line, sizeof(command_line));
        for (size_t i = 0; i + 1 < length; i++)
            if (!command_line[i])
                command_line[i] = ' ';
        message.command_line = command_line;
    }

    AUTO_CLOSE int pool_fd = session_begin(id, options);
    send_message(MESSAGE(JOIN, join, &message), MAX(pool_fd, -1));
    if (pool_fd >= 0)
        return;

    char text[128];
    snprintf(text, sizeof(text), "it could not make its shared memory: %s", strerror(-pool_fd));
    Gpud__Error error = GPUD__ERROR__INIT;
    error.code = -pool_fd;
    error.text = text;
    send_message(MESSAGE(ERROR, error, &error), -1);
}

/* A ticket is kept for as long as the daemon's queue is too full to present it. */
static void connect_to_daemon(void) {
    bool joining = ticket.session != 0;
    int r = greet(endpoint_connect(&endpoint, joining ? SEND_NS : 0), joining);
    if (r == 0 && joining)
        join(ticket.session, ticket.token, &ticket.options);
    if (r != -EAGAIN)
        ticket.session = 0;
}

static void tell_presence(void) {
    static char told_detail[160];
    char detail[sizeof(told_detail)];
    Gpud__CuptiState state = collector_presence(detail, sizeof(detail));
    uint32_t releases = release_count();
    if (socket_fd < 0 ||
        (state == told.cupti && releases == told.releases && strcmp(detail, told.detail) == 0))
        return;
    told.releases = releases;
    told.cupti = state;
    told.detail = memcpy(told_detail, detail, sizeof(detail));
    send_message(MESSAGE(PRESENCE, presence, &told), -1);
}

static void send_module_file(uint32_t module, int fd) {
    Gpud__ModuleFile file = GPUD__MODULE_FILE__INIT;
    file.session = joined;
    file.module = module;
    send_message(MESSAGE(MODULE_FILE, module_file, &file), fd);
}

static void on_start(const Gpud__Start *start) {
    static const Gpud__Options defaults = GPUD__OPTIONS__INIT;
    session_end(0);
    join(start->session, 0, start->options ? start->options : &defaults);
    session_tick();
    tell_presence();

    Gpud__Ready ready = GPUD__READY__INIT;
    ready.session = start->session;
    send_message(MESSAGE(READY, ready, &ready), -1);
}

static void on_stop(const Gpud__Stop *stop) {
    if (stop->session == session_id())
        session_end(MIN(stop->drain_ms, MAX_DRAIN_MS) * NS_PER_MS);
    module_list_hand_over(send_module_file);
    tell_presence();

    Gpud__Stopped stopped = GPUD__STOPPED__INIT;
    stopped.session = stop->session;
    send_message(MESSAGE(STOPPED, stopped, &stopped), -1);
}

static void listen_for(int64_t wait_ns) {
    struct pollfd watched = {.fd = socket_fd, .events = POLLIN};
    AUTO_MESSAGE Gpud__Message *message = put_aside;
    put_aside = NULL;
    int r = 0;
    if (!message) {
        poll(&watched, 1, (int)(wait_ns / NS_PER_MS));
        r = socket_is_ours() ? frame_read(&reader, socket_fd, &message, NULL) : -EBADF;
    }
    if (r == -EAGAIN)
        return;
    if (r < 0 || message->body_case == GPUD__MESSAGE__BODY_ERROR)
        disconnect();
    else if (message->body_case == GPUD__MESSAGE__BODY_START)
        on_start(message->start);
    else if (message->body_case == GPUD__MESSAGE__BODY_STOP)
        on_stop(message->stop);
}

/* Returns whether someone is in a hurry. */
static bool rest(int64_t wait_ns) {
    int64_t until_ns = clock_ns(CLOCK_REALTIME) + wait_ns;
    return sem_timedwait(&hurry, &(struct timespec){until_ns / NS_PER_S, until_ns % NS_PER_S}) == 0;
}

/* A process whose main thread called pthread_exit ends with its last thread. That must not be
 * kept from happening by ours. */
static bool is_last_thread(void) {
    char status[2048];
    read_small_file("/proc/self/status", status, sizeof(status));
    return strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t2\n");
}

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "gpud");
    is_link_thread = true;
    int64_t next_connect_ns = 0;
    int64_t next_check_ns = monotonic_ns() + NS_PER_S;
    for (;;) {
        adopt_handed_socket();
        adopt_moving_socket();
        int64_t now_ns = monotonic_ns();
        if (socket_fd < 0 && now_ns >= next_connect_ns) {
            connect_to_daemon();
            next_connect_ns = now_ns + RECONNECT_NS;
        }
        if (now_ns >= next_check_ns) {
            next_check_ns = now_ns + NS_PER_S;
            if (is_last_thread())
                return NULL;
        }

        int64_t wait_ns = session_tick();
        module_list_hand_over(send_module_file);
        tell_presence();
        if (socket_fd >= 0)
            listen_for(wait_ns);
        else if (rest(wait_ns))
            next_connect_ns = 0;
    }
}

static void join_from_environment(void) {
    const char *text = environment_get(ENV_SESSION);
    ticket.session = 0;
    if (text && ticket_parse(text, &ticket) == 0)
        connect_to_daemon();
}

void daemon_link_start(void) {
    /* The thread inherits the mask, and so never takes a signal meant for the application. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    sem_init(&hurry, 0, 0);
    endpoint_resolve(&endpoint, NULL);
    collector_read_environment();
    revive_read_environment();
    library_set_supplier(fetch_cupti);
    const char *own_rank = environment_rank(NULL);
    snprintf(rank, sizeof(rank), "%s", own_rank ? own_rank : "");
    environment_job(NULL, job);
    opts_out = environment_is_off(environment_get(ENV_WATCH));
    join_from_environment();
    if (!session_id())
        client.mode = CLIENT_IDLE;

    /* Without the thread, a session from the environment still records until the process ends. */
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void daemon_link_hand(int fd) {
    int replaced = atomic_exchange(&handed_fd, fd);
    close_fd(&replaced);
}

int daemon_link_move(const char *socket_path) {
    BORROW_THREAD();
    struct endpoint wanted;
    endpoint_resolve(&wanted, socket_path);
    AUTO_CLOSE int fd = endpoint_connect(&wanted, MOVE_NS);
    if (fd < 0)
        return fd;
    pid_t daemon = peer_pid(fd);
    if (!daemon)
        return -EXDEV;
    if (daemon != greeted_pid) {
        fd = atomic_exchange(&moving_fd, fd);
        daemon_link_hurry();
    }
    for (int64_t deadline_ns = monotonic_ns() + MOVE_NS; daemon != greeted_pid; nap_ns(NS_PER_MS)) {
        if (client.mode == CLIENT_RECORDING && daemon != greeted_pid)
            return -EALREADY;
        if (monotonic_ns() > deadline_ns)
            return -ETIMEDOUT;
    }
    return 0;
}

void daemon_link_hurry(void) {
    sem_post(&hurry);
}

const struct endpoint *daemon_link_endpoint(void) {
    return &endpoint;
}

void daemon_link_after_fork(void) {
    forget_socket();
    /* Not a reset: the parent's thread may have been in the middle of changing the reader. */
    frame_reader_init(&reader, reader.max_bytes);
    put_aside = NULL;
    handed_fd = -1;
    moving_fd = -1;
    attached = false;
}
