#include "namer.h"

#include "log.h"
#include "symbols_child.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MAX_WAITING_FILES 512
/* What a waiting descriptor counts as, so that a user's sessions have a limit together. */
#define FILE_WEIGHT_BYTES (32 << 10)
#define MAX_WAITING_QUESTIONS 65536
#define ANSWERS_A_TURN 4096
#define FINISH_NS (10 * NS_PER_S)
#define REAP_NS NS_PER_S

/* A file, or else a question. */
struct waiting {
    STAILQ_ENTRY(waiting) link;
    int fd;
    uint64_t module;
    int64_t place;
    uint64_t address;
};

struct namer {
    STAILQ_HEAD(, waiting) queue;
    struct allowance *allowance;
    atomic_int waiting_files;
    atomic_bool refused_some;
    size_t waiting_questions;
    pid_t child;
    int channel;
    struct frame_reader reader;
    uint64_t unanswered;
    bool ended;
    const char *trouble;
};

struct namer *namer_new(struct allowance *allowance) {
    struct namer *namer = must_allocate(sizeof(*namer));
    namer->allowance = allowance;
    STAILQ_INIT(&namer->queue);
    frame_reader_init(&namer->reader, FRAME_REQUEST_MAX_BYTES);
    namer->channel = -1;
    return namer;
}

static void drop_first(struct namer *namer) {
    struct waiting *first = STAILQ_FIRST(&namer->queue);
    STAILQ_REMOVE_HEAD(&namer->queue, link);
    if (first->fd >= 0) {
        namer->waiting_files--;
        allowance_give(namer->allowance, FILE_WEIGHT_BYTES);
    } else {
        namer->waiting_questions--;
    }
    close_fd(&first->fd);
    free(first);
}

/* A child that is stuck in the kernel is left to become a zombie. */
static void end(struct namer *namer, const char *trouble) {
    int status = 0;
    close_fd(&namer->channel);
    if (namer->child && trouble)
        kill(namer->child, SIGKILL);
    for (int64_t deadline_ns = monotonic_ns() + REAP_NS;
         namer->child && waitpid(namer->child, &status, WNOHANG) == 0; nap_ns(NS_PER_MS)) {
        if (monotonic_ns() > deadline_ns)
            break;
        if (monotonic_ns() > deadline_ns - REAP_NS / 2)
            kill(namer->child, SIGKILL);
    }
    if (!trouble && status)
        trouble =
            "the daemon's child that reads symbols failed; a file may be damaged, or too large";
    if (trouble && !namer->ended)
        namer->trouble = trouble;
    namer->child = 0;
    namer->ended = true;
    while (!STAILQ_EMPTY(&namer->queue))
        drop_first(namer);
}

void namer_free(struct namer *namer) {
    if (!namer)
        return;
    end(namer, "");
    allowance_give(namer->allowance, (size_t)namer->waiting_files * FILE_WEIGHT_BYTES);
    frame_reader_reset(&namer->reader);
    free(namer);
}

static void start(struct namer *namer) {
    int ends[2] = {-1, -1};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* This very program, even if an upgrade has replaced its file. */
    bool failed = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ||
                  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO) ||
                  posix_spawn(&namer->child, "/proc/self/exe", &actions, NULL,
                              (char *[]){"gpud", SYMBOLS_CHILD_FLAG, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close_fd(&ends[1]);
    namer->channel = ends[0];
    if (!failed)
        return;
    namer->child = 0;
    end(namer, "the daemon could not start its child that reads symbols");
}

static void enqueue(struct namer *namer, struct waiting waiting) {
    struct waiting *kept = must_allocate(sizeof(*kept));
    *kept = waiting;
    STAILQ_INSERT_TAIL(&namer->queue, kept, link);
    if (namer->ended)
        drop_first(namer);
}

static uint64_t module_key(uint32_t process, uint32_t module) {
    return (uint64_t)process << 32 | module;
}

bool namer_reserve_file(struct namer *namer) {
    if (namer->waiting_files >= MAX_WAITING_FILES ||
        !allowance_has_room(namer->allowance, SHARE_FOR_BATCHES, FILE_WEIGHT_BYTES)) {
        namer->refused_some = true;
        return false;
    }
    allowance_charge(namer->allowance, FILE_WEIGHT_BYTES);
    namer->waiting_files++;
    return true;
}

void namer_add_file(struct namer *namer, uint32_t process, uint32_t module, int *fd) {
    if (!namer->child && !namer->ended)
        start(namer);
    enqueue(namer, (struct waiting){.fd = take_fd(fd), .module = module_key(process, module)});
}

void namer_ask(struct namer *namer, int64_t place, uint32_t process, uint32_t module,
               uint64_t address) {
    namer->unanswered++;
    if (namer->waiting_questions == MAX_WAITING_QUESTIONS) {
        namer->refused_some = true;
        return;
    }
    namer->waiting_questions++;
    enqueue(namer, (struct waiting){{0}, -1, module_key(process, module), place, address});
}

/* So short a frame goes whole, or not at all. */
static bool send_first(struct namer *namer) {
    const struct waiting *first = STAILQ_FIRST(&namer->queue);
    Gpud__ModuleFile file = GPUD__MODULE_FILE__INIT;
    Gpud__PlaceQuestion question = GPUD__PLACE_QUESTION__INIT;
    file.module = question.module = first->module;
    question.place = first->place;
    question.address = first->address;
    return frame_send(namer->channel,
                      first->fd >= 0 ? MESSAGE(MODULE_FILE, module_file, &file)
                                     : MESSAGE(PLACE_QUESTION, place_question, &question),
                      first->fd, 0) == 0;
}

void namer_exchange(struct namer *namer, namer_taker *take, void *context) {
    for (int i = 0; i < ANSWERS_A_TURN && namer->child; i++) {
        while (!STAILQ_EMPTY(&namer->queue) && send_first(namer))
            drop_first(namer);
        AUTO_MESSAGE Gpud__Message *message = NULL;
        int r = frame_read(&namer->reader, namer->channel, &message, NULL);
        if (r == -EAGAIN)
            return;
        if (r < 0 || message->body_case != GPUD__MESSAGE__BODY_PLACE_ANSWER || !namer->unanswered) {
            end(namer, NULL);
            return;
        }
        namer->unanswered--;
        take(context, message->place_answer);
    }
}

uint64_t namer_finish(struct namer *namer, namer_taker *take, void *context, const char **why) {
    int64_t deadline_ns = monotonic_ns() + FINISH_NS;
    while (namer->child && monotonic_ns() < deadline_ns) {
        bool all_sent = STAILQ_EMPTY(&namer->queue);
        if (all_sent)
            shutdown(namer->channel, SHUT_WR);
        poll(&(struct pollfd){namer->channel, POLLIN}, 1, all_sent ? 100 : 1);
        namer_exchange(namer, take, context);
    }
    end(namer, namer->child ? "reading their symbols took over 10 s more than the session" : NULL);
    *why = namer->trouble ? namer->trouble
           : namer->refused_some
               ? "they came faster than the daemon could read their symbols"
               : "their files did not come from the process, or cannot be read as ELF";
    return namer->unanswered;
}
