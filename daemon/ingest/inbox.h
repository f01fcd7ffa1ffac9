/* The commands on their way from the control loop to a session's worker, and the memory that they
 * hold, which is charged to the session's owner. */
#pragma once

#include "batch.h"
#include "ingest.h"

#include <sys/queue.h>
#include <uv.h>

enum command_kind {
    COMMAND_DESCRIBE,
    COMMAND_ATTACH,
    COMMAND_BATCH,
    COMMAND_MODULE_FILE,
    COMMAND_DETACH,
    COMMAND_EXIT,
    COMMAND_TRACED,
    COMMAND_DIAGNOSE,
    COMMAND_LOSE,
    COMMAND_SAMPLES,
    COMMAND_LOSE_SAMPLES,
    COMMAND_REFUSE_MORE,
    COMMAND_SEAL
};

struct command {
    STAILQ_ENTRY(command) link;
    enum command_kind kind;
    uint32_t process;
    int64_t time_ns;
    int number; /* a departure, a wait status, a severity, a reason or a module */
    int fd;
    struct allowance *allowance; /* for that pool */
    int64_t since_ns;            /* when the process began to be missed, or traced */
    Gpud__Message *message;      /* NULL for a batch that was dropped */
    struct batch_counts counts;
    size_t weight;
    _Alignas(struct process_facts) char data[]; /* facts, a text or a packet */
};

STAILQ_HEAD(commands, command);

struct inbox {
    struct allowance *allowance;
    uv_mutex_t lock;
    uv_cond_t posted;
    struct commands queue; /* under the lock */
    _Atomic size_t weight; /* of those too that are taken and not released */
};

void inbox_open(struct inbox *inbox, struct allowance *allowance);
void inbox_close(struct inbox *inbox);

/* For the control loop. Posting takes over the command, with its descriptor and message. */
struct command *command_new(enum command_kind kind, uint32_t process, int number,
                            size_t data_bytes);
void inbox_post(struct inbox *inbox, struct command *command);
bool inbox_has_room_for_batch(const struct inbox *inbox, size_t weight);
bool inbox_has_room_for_samples(const struct inbox *inbox, size_t weight);
bool inbox_is_swamped(const struct inbox *inbox);

/* For the worker: takes all that has come, after waiting up to `wait_ns` if nothing has. */
void inbox_take(struct inbox *inbox, int64_t wait_ns, struct commands *taken);
void inbox_release(struct inbox *inbox, struct commands *taken);
