/* A session's worker: the thread that lists the session, reads its processes' pools into its store
 * and seals it. Sessions therefore run in parallel, and the control loop never waits for a disk.
 *
 * The control loop makes all these calls. They queue a command and return at once, and commands
 * are carried out in order. Processes are numbered by the caller, from 1. */
#pragma once

#include "environment.h"
#include "ring.h"
#include "source.h"

#define FLEET_TEXT_BYTES 256 /* for the name of a fleet session, or of its host */

struct ingest;
struct packet;

struct ingest_settings {
    const char *directory;            /* must outlive the worker */
    const Gpud__SessionInfo *listing; /* its user, its command, and what watch says of it */
    struct allowance *allowance;      /* that user's, which must outlive it too */
    const struct ring *ring;          /* may be NULL */
    uint64_t limit_bytes;
    bool awaits_profiler_start;
    void (*notify)(void *context); /* on the worker's thread, after each change of phase */
    void *context;
    int64_t start_ns; /* the session's, if that is yet to come; or 0 */
    bool inspects;
    bool takes_stacks;
};

enum ingest_phase {
    INGEST_OPENING,
    INGEST_RUNNING,
    INGEST_REFUSING, /* the store is full or cannot be written: the session should stop */
    INGEST_DONE      /* sealed, or never opened */
};

struct process_facts {
    pid_t pid;
    pid_t inner_pid; /* 0 if unknown */
    int64_t rank;    /* -1 if unknown */
    int64_t start_ns;
    char job[JOB_BYTES];
    char pod[48];
    char container[72];
    char command[4096];
};

int ingest_start(const struct ingest_settings *settings, struct ingest **ingest);
/* Only in INGEST_DONE. */
void ingest_free(struct ingest *ingest);

enum ingest_phase ingest_phase(const struct ingest *ingest);
uint64_t ingest_bytes(const struct ingest *ingest);
/* The monotonic times at which the session started, before which all is stored, and at which a
 * range last overran (ring.h). The last two may be 0. */
int64_t ingest_start_ns(const struct ingest *ingest);
int64_t ingest_stored_until_ns(const struct ingest *ingest);
int64_t ingest_overran_ns(const struct ingest *ingest);
bool ingest_is_overrunning(const struct ingest *ingest);
/* The GPUs on which its processes say that they have run work: a bit for each index. */
uint64_t ingest_gpus(const struct ingest *ingest);
/* Readers have made the store's log grow to a quarter of the size limit, and should be ended. */
bool ingest_log_is_too_long(const struct ingest *ingest);
/* So many commands are waiting that a process which brings more should be turned away. */
bool ingest_is_swamped(const struct ingest *ingest);
/* After INGEST_OPENING: 0 if the store could not be made. */
uint64_t ingest_session_id(const struct ingest *ingest);
/* Only in INGEST_DONE. Its note says what went wrong, if anything did. */
const Gpud__SessionInfo *ingest_outcome(const struct ingest *ingest);

/* Again for the same process, to say more about it. */
void ingest_describe(struct ingest *ingest, uint32_t process, const struct process_facts *facts);
/* Takes over the descriptor, which is -1 for a process that sends batches. `allowance` is the
 * process's own user's. `missed_since_ns` is 0, or since when the process should have been
 * recording. */
void ingest_attach(struct ingest *ingest, uint32_t process, pid_t pid, int pool_fd,
                   struct allowance *allowance, int64_t missed_since_ns);
/* Takes over the message, a RangeBatch. */
void ingest_batch(struct ingest *ingest, uint32_t process, Gpud__Message *message);
/* Takes the descriptor, unless too many are waiting. */
void ingest_module_file(struct ingest *ingest, uint32_t process, int module, int *fd);
void ingest_detach(struct ingest *ingest, uint32_t process, enum departure departure);
/* When the process was recording. The start is 0 if it never was, and the end while it still is. */
void ingest_traced(struct ingest *ingest, uint32_t process, int64_t start_ns, int64_t end_ns);

#define UNKNOWN_WAIT_STATUS (-1)

void ingest_exit(struct ingest *ingest, uint32_t process, int wait_status, int64_t time_ns);
void ingest_diagnose(struct ingest *ingest, uint32_t process, enum severity severity,
                     const char *format, ...) PRINTF_LIKE(4, 5);
void ingest_lose_from(struct ingest *ingest, int64_t since_ns, enum loss_reason reason);
/* As device_rows_store. Returns false, having dropped it, if too much is waiting. */
bool ingest_samples(struct ingest *ingest, const struct packet *packet);
/* `end_ns` may be 0 for "to the session's end". */
void ingest_lose_samples(struct ingest *ingest, enum loss_reason reason, int64_t start_ns,
                         int64_t end_ns);
/* Treats the store as full, for a limit that sessions share. */
void ingest_refuse_more(struct ingest *ingest);
/* The last command, after every process is detached. */
void ingest_seal(struct ingest *ingest);
