#include "ingest.h"

#include "batch.h"
#include "demangle.h"
#include "device_rows.h"
#include "frame.h"
#include "inbox.h"
#include "log.h"
#include "seal.h"
#include "stack_rows.h"
#include "units.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <uv.h>

/* Each round ends in a commit, which writes a page for each table however little has come. */
#define ROUND_NS (50 * NS_PER_MS)
#define RING_ROUND_NS (200 * NS_PER_MS)
#define BUSY_ROUND_NS (10 * NS_PER_MS)
#define BUSY_ROUND_CELLS 8192
#define RESERVE_BYTES (4 << 20)

struct attached {
    LIST_ENTRY(attached) link;
    uint32_t process;
    struct source *source; /* NULL if it sends batches */
    struct batch_state batches;
};

struct ingest {
    struct ingest_settings settings;
    uv_thread_t thread;
    struct inbox inbox;
    _Atomic uint64_t bytes;
    _Atomic int64_t committed_until_ns;
    _Atomic bool log_too_long;
    _Atomic enum ingest_phase phase;

    /* The worker's own, until a change of phase publishes them. */
    Gpud__SessionInfo info;
    char command[256];
    char job[JOB_BYTES];
    char rule[RULE_NAME_BYTES];
    char fleet[FLEET_TEXT_BYTES];
    char fleet_host[FLEET_TEXT_BYTES];
    struct failure failure;
    struct trace trace;
    bool broken;
    int lock_fd;
    struct ring ring;
    LIST_HEAD(, attached) processes;
};

static void set_phase(struct ingest *ingest, enum ingest_phase phase) {
    ingest->phase = phase;
    ingest->settings.notify(ingest->settings.context);
}

static void store_facts(struct trace *trace, uint32_t process, const struct process_facts *facts) {
    WRITER_APPEND(trace->writer, TABLE_PROCESSES, cell_integer(process), cell_unless(facts->pid, 0),
                  cell_unless(facts->inner_pid, 0), trace_string(trace, facts->command),
                  trace_string(trace, facts->job), cell_unless(facts->rank, -1),
                  trace_string(trace, facts->pod), trace_string(trace, facts->container),
                  trace_time(trace, facts->start_ns));
}

static void store_exit(struct trace *trace, const struct command *command, int status) {
    bool known = status != UNKNOWN_WAIT_STATUS;
    bool killed = known && WIFSIGNALED(status);
    WRITER_APPEND(trace->writer, TABLE_PROCESS_ENDS, cell_integer(command->process),
                  trace_time(trace, command->time_ns),
                  known && !killed ? cell_integer(WEXITSTATUS(status)) : NULL_CELL,
                  killed ? cell_integer(WTERMSIG(status)) : NULL_CELL);
    if (killed)
        trace_diagnose(trace, command->process, SEVERITY_WARNING, command->time_ns,
                       "the process was killed by signal %d (%s)", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
}

static void attach(struct ingest *ingest, struct command *command) {
    struct trace *trace = &ingest->trace;
    struct attached *attached = must_allocate(sizeof(*attached));
    attached->process = command->process;
    LIST_INSERT_HEAD(&ingest->processes, attached, link);
    trace->any_joined = true;
    if (command->since_ns)
        trace_loss(trace, command->process, LOSS_ANY, REASON_JOINED_LATE, UNCOUNTED,
                   command->since_ns, command->time_ns);

    if (command->fd == -1)
        return;
    int r = command->fd < 0 ? command->fd
                            : source_new(trace, command->process, &command->fd, command->allowance,
                                         &attached->source);
    if (r == 0 && command->number > 0)
        source_watch_cpu(attached->source, command->number);
    if (r == 0)
        return;
    trace_diagnose(trace, command->process, SEVERITY_ERROR, command->time_ns,
                   "the process's shared memory cannot be read: %s",
                   r == -EPROTONOSUPPORT
                       ? "its libgpud.so has a layout that this daemon does not know; upgrade gpud"
                   : r == -EBADMSG ? "it is not a sealed gpud pool"
                                   : strerror(-r));
    trace_loss(trace, command->process, LOSS_ANY, r == -EBADMSG ? REASON_MALFORMED : REASON_REFUSED,
               UNCOUNTED, command->time_ns, 0);
}

static struct attached *find_attached(struct ingest *ingest, uint32_t process) {
    struct attached *attached;
    LIST_FOREACH (attached, &ingest->processes, link)
        if (attached->process == process)
            break;
    return attached;
}

static void detach(struct ingest *ingest, const struct command *command) {
    struct attached *attached = find_attached(ingest, command->process);
    int exit_code = -1;
    if (attached && attached->source && !ingest->broken)
        exit_code = source_finish(attached->source, command->number, command->time_ns);
    if (command->number == DEPARTURE_UNRESPONSIVE)
        trace_diagnose(&ingest->trace, command->process, SEVERITY_WARNING, command->time_ns,
                       "the process did not confirm the stop in time; it may be suspended, or "
                       "blocked in the driver");
    if (command->number == DEPARTURE_UNRESPONSIVE && !(attached && attached->source)) {
        ingest->trace.any_unheard = true;
        trace_loss(&ingest->trace, command->process, LOSS_ANY, REASON_UNRESPONSIVE, UNCOUNTED, 0,
                   command->time_ns);
    }
    if (command->number == DEPARTURE_FAILED)
        trace_loss(&ingest->trace, command->process, LOSS_ANY, REASON_NOT_RECORDABLE, UNCOUNTED,
                   command->time_ns, 0);
    if (command->number == DEPARTURE_GONE)
        store_exit(&ingest->trace, command,
                   exit_code < 0 ? UNKNOWN_WAIT_STATUS : W_EXITCODE(exit_code, 0));
    if (attached) {
        LIST_REMOVE(attached, link);
        source_free(attached->source);
        free(attached);
    }
}

static void carry_out(struct ingest *ingest, struct command *command) {
    struct trace *trace = &ingest->trace;
    struct attached *attached;
    switch (command->kind) {
    case COMMAND_DESCRIBE:
        store_facts(trace, command->process, (const struct process_facts *)command->data);
        break;
    case COMMAND_ATTACH:
        attach(ingest, command);
        break;
    case COMMAND_BATCH:
        attached = find_attached(ingest, command->process);
        if (attached && command->message)
            batch_store(trace, command->process, &attached->batches, command->message->range_batch);
        else
            batch_lose(trace, command->process, command->counts, REASON_DAEMON_BEHIND);
        break;
    case COMMAND_MODULE_FILE:
        namer_add_file(trace->namer, command->process, (uint32_t)command->number, &command->fd);
        break;
    case COMMAND_DETACH:
        detach(ingest, command);
        break;
    case COMMAND_EXIT:
        store_exit(trace, command, command->number);
        break;
    case COMMAND_TRACED:
        WRITER_APPEND(trace->writer, TABLE_TRACED, cell_integer(command->process),
                      command->since_ns ? trace_time(trace, command->since_ns) : NULL_CELL,
                      command->time_ns ? trace_time(trace, command->time_ns) : NULL_CELL);
        break;
    case COMMAND_DIAGNOSE:
        trace_diagnose(trace, command->process, command->number, command->time_ns, "%s",
                       command->data);
        break;
    case COMMAND_LOSE:
        trace_loss(trace, command->process, LOSS_ANY, command->number, UNCOUNTED, command->time_ns,
                   0);
        break;
    case COMMAND_SAMPLES:
        device_rows_store(trace, (const struct packet *)command->data, command->time_ns);
        break;
    case COMMAND_LOSE_SAMPLES:
        trace_lose_samples(trace, command->number, command->since_ns, command->time_ns);
        break;
    case COMMAND_REFUSE_MORE:
        trace->full = true;
        break;
    case COMMAND_SEAL:
        ingest->info.end_epoch_ns =
            ingest->info.start_epoch_ns + MAX(command->time_ns - trace->start_ns, 0);
        break;
    }
}

static void obey(struct ingest *ingest, int64_t wait_ns) {
    struct commands taken;
    inbox_take(&ingest->inbox, wait_ns, &taken);
    struct command *command;
    STAILQ_FOREACH (command, &taken, link)
        carry_out(ingest, command);
    inbox_release(&ingest->inbox, &taken);
}

/* Space in the pools is given back only once its rows are in the store. */
static void commit(struct ingest *ingest) {
    if (ingest->broken)
        return;
    ingest->broken = trace_commit(&ingest->trace, &ingest->failure) < 0;
    if (ingest->broken)
        return;
    ingest->committed_until_ns = ingest->trace.sound_until_ns;
    ingest->bytes = writer_bytes(ingest->trace.writer);
    ingest->log_too_long = writer_log_is_too_long(ingest->trace.writer);
    struct attached *attached;
    LIST_FOREACH (attached, &ingest->processes, link)
        if (attached->source)
            source_recycle(attached->source);
}

static void commit_round(struct ingest *ingest, int64_t read_ns) {
    commit(ingest);
    if (ingest->ring.keep_ns && !ingest->broken)
        ingest->broken = ring_advance(&ingest->ring, &ingest->trace, read_ns, &ingest->failure) < 0;
}

/* Each process has a turn. Returns how long the next round may wait. */
static int64_t read_round(struct ingest *ingest) {
    size_t most_cells = 0;
    int64_t read_ns = monotonic_ns();
    int64_t sound_until_ns = read_ns;
    struct attached *attached;
    LIST_FOREACH (attached, &ingest->processes, link) {
        if (attached->source)
            sound_until_ns = MIN(sound_until_ns, source_delivered_until_ns(attached->source));
        size_t cells = attached->source && !ingest->broken ? source_read(attached->source) : 0;
        most_cells = MAX(most_cells, cells);
        if (trace_note_cells(&ingest->trace, cells))
            commit_round(ingest, 0);
    }
    stack_rows_take_names(&ingest->trace);
    if (most_cells >= SOURCE_TURN_CELLS)
        return 0;
    ingest->trace.sound_until_ns = sound_until_ns;
    commit_round(ingest, read_ns);
    return LIST_EMPTY(&ingest->processes)   ? NS_PER_S
           : most_cells >= BUSY_ROUND_CELLS ? BUSY_ROUND_NS
           : ingest->ring.keep_ns           ? RING_ROUND_NS
                                            : ROUND_NS;
}

/* The lock's file holds some of the disk back until the session ends. If the disk fills up, that is
 * the room in which to say so, and with luck to seal the store. */
static void reserve_room(const struct ingest *ingest) {
    if (fallocate(ingest->lock_fd, 0, 0, RESERVE_BYTES) < 0 && ftruncate(ingest->lock_fd, 0) == 0)
        fallocate(ingest->lock_fd, 0, 0, RESERVE_BYTES / 16);
}

static void record_outcome(struct ingest *ingest) {
    struct trace *trace = &ingest->trace;
    char size[UNITS_TEXT_BYTES];
    /* Read once: the last commit may reach the limit, having dropped nothing. */
    bool full = trace->full;
    if (full) {
        trace_diagnose(trace, NO_PROCESS, SEVERITY_ERROR, monotonic_ns(),
                       "the session was stopped at a size limit, with %s stored; trace for less "
                       "time, or raise the limits under [storage] in gpud.conf",
                       units_format_size(ingest->bytes, size));
        trace_loss(trace, NO_PROCESS, LOSS_ANY, REASON_SIZE_LIMIT, UNCOUNTED, monotonic_ns(), 0);
    }
    stack_rows_finish(trace);
    trace_explain_gaps(trace);
    commit(ingest);
    ingest->info.state = ingest->broken || full ? STATE_INTERRUPTED : STATE_COMPLETE;
    if (!ingest->broken)
        return;

    /* The store may take nothing more, so the catalogue's note comes first. */
    struct failure ignored;
    ingest->info.note = ingest->failure.text;
    Gpud__SessionInfo unsealed = ingest->info;
    unsealed.state = STATE_RECORDING;
    catalogue_finish(ingest->settings.directory, &unsealed, &ignored);
    trace_recover(trace);
    trace_diagnose(trace, NO_PROCESS, SEVERITY_ERROR, monotonic_ns(), "%s", ingest->failure.text);
    trace_loss(trace, NO_PROCESS, LOSS_ANY, REASON_WRITE_FAILED, UNCOUNTED,
               ingest->committed_until_ns, 0);
    trace_commit_quietly(trace);
}

static void record(struct ingest *ingest) {
    int64_t wait_ns = 0;
    set_phase(ingest, INGEST_RUNNING);
    reserve_room(ingest);
    while (!ingest->info.end_epoch_ns) {
        obey(ingest, wait_ns);
        wait_ns = read_round(ingest);
        if ((ingest->broken || ingest->trace.full) && ingest->phase == INGEST_RUNNING)
            set_phase(ingest, INGEST_REFUSING);
    }
    if (ftruncate(ingest->lock_fd, 0) < 0)
        log_error("cannot free a session's reserve: %m");
    record_outcome(ingest);

    struct failure failure;
    sqlite3 *db = trace_close(&ingest->trace);
    if (seal_store(ingest->settings.directory, &ingest->info, db, &failure) < 0 &&
        !ingest->broken) {
        ingest->failure = failure;
        ingest->info.note = ingest->failure.text;
    }
    ingest->info.bytes = ingest->bytes;
}

static void run(void *context) {
    struct ingest *ingest = context;
    const char *directory = ingest->settings.directory;
    ingest->lock_fd = catalogue_add(directory, &ingest->info, &ingest->failure);
    if (ingest->lock_fd >= 0 &&
        trace_open(&ingest->trace, directory, &ingest->info, &ingest->failure) == 0) {
        record(ingest);
    } else {
        struct failure ignored;
        if (ingest->lock_fd >= 0)
            catalogue_remove(directory, ingest->info.id, &ignored);
        ingest->info.id = 0;
        ingest->info.note = ingest->failure.text;
    }
    close_fd(&ingest->lock_fd);
    set_phase(ingest, INGEST_DONE);
}

int ingest_start(const struct ingest_settings *settings, struct ingest **ingest) {
    struct ingest *made = must_allocate(sizeof(*made));
    made->settings = *settings;
    int64_t now_ns = monotonic_ns();
    int64_t epoch_ns = clock_ns(CLOCK_REALTIME);
    made->trace =
        (struct trace){.start_ns = MAX(now_ns, settings->start_ns),
                       .limit_bytes = settings->limit_bytes,
                       .awaits_profiler_start = settings->awaits_profiler_start,
                       .inspects = settings->inspects,
                       .namer = settings->takes_stacks ? namer_new(settings->allowance) : NULL};
    if (settings->ring)
        made->ring = *settings->ring;
    made->info = *settings->listing;
    made->info.start_epoch_ns = epoch_ns + made->trace.start_ns - now_ns;
    snprintf(made->command, sizeof(made->command), "%s", made->info.command);
    snprintf(made->job, sizeof(made->job), "%s", made->info.job);
    snprintf(made->rule, sizeof(made->rule), "%s", made->info.rule);
    snprintf(made->fleet, sizeof(made->fleet), "%s", made->info.fleet);
    snprintf(made->fleet_host, sizeof(made->fleet_host), "%s", made->info.fleet_host);
    made->info.fleet = made->fleet;
    made->info.fleet_host = made->fleet_host;
    made->info.command = made->command;
    made->info.job = made->job;
    made->info.rule = made->rule;
    inbox_open(&made->inbox, settings->allowance);

    uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, DEMANGLE_STACK_BYTES};
    int r = uv_thread_create_ex(&made->thread, &options, run, made);
    if (r < 0) {
        namer_free(made->trace.namer);
        free(made);
        return r;
    }
    *ingest = made;
    return 0;
}

void ingest_free(struct ingest *ingest) {
    uv_thread_join(&ingest->thread);
    inbox_close(&ingest->inbox);
    namer_free(ingest->trace.namer);
    free(ingest);
}

enum ingest_phase ingest_phase(const struct ingest *ingest) {
    return ingest->phase;
}

uint64_t ingest_bytes(const struct ingest *ingest) {
    return ingest->bytes;
}

int64_t ingest_start_ns(const struct ingest *ingest) {
    return ingest->trace.start_ns;
}

int64_t ingest_stored_until_ns(const struct ingest *ingest) {
    return ingest->committed_until_ns;
}

int64_t ingest_overran_ns(const struct ingest *ingest) {
    return ingest->ring.overran_ns;
}

bool ingest_is_overrunning(const struct ingest *ingest) {
    return ingest->ring.is_overrunning;
}

uint64_t ingest_gpus(const struct ingest *ingest) {
    return ingest->trace.gpus;
}

bool ingest_log_is_too_long(const struct ingest *ingest) {
    return ingest->log_too_long;
}

bool ingest_is_swamped(const struct ingest *ingest) {
    return inbox_is_swamped(&ingest->inbox);
}

uint64_t ingest_session_id(const struct ingest *ingest) {
    return ingest->info.id;
}

const Gpud__SessionInfo *ingest_outcome(const struct ingest *ingest) {
    return &ingest->info;
}

void ingest_describe(struct ingest *ingest, uint32_t process, const struct process_facts *facts) {
    struct command *command = command_new(COMMAND_DESCRIBE, process, 0, sizeof(*facts));
    memcpy(command->data, facts, sizeof(*facts));
    inbox_post(&ingest->inbox, command);
}

void ingest_attach(struct ingest *ingest, uint32_t process, pid_t pid, int pool_fd,
                   struct allowance *allowance, int64_t missed_since_ns) {
    struct command *command = command_new(COMMAND_ATTACH, process, pid, 0);
    command->fd = pool_fd;
    command->allowance = allowance;
    command->since_ns = missed_since_ns;
    inbox_post(&ingest->inbox, command);
}

void ingest_batch(struct ingest *ingest, uint32_t process, Gpud__Message *message) {
    const Gpud__RangeBatch *batch = message->range_batch;
    struct command *command = command_new(COMMAND_BATCH, process, 0, 0);
    command->counts = batch_count(batch);
    /* Roughly its size in memory. */
    size_t weight =
        gpud__message__get_packed_size(message) +
        (batch->n_ranges + batch->n_marks + batch->n_counters + 2) * sizeof(Gpud__Range);
    if (inbox_has_room_for_batch(&ingest->inbox, weight)) {
        command->message = message;
        command->weight += weight;
    } else {
        free_message(&message);
    }
    inbox_post(&ingest->inbox, command);
}

void ingest_module_file(struct ingest *ingest, uint32_t process, int module, int *fd) {
    if (!namer_reserve_file(ingest->trace.namer))
        return;
    struct command *command = command_new(COMMAND_MODULE_FILE, process, module, 0);
    command->fd = take_fd(fd);
    inbox_post(&ingest->inbox, command);
}

void ingest_detach(struct ingest *ingest, uint32_t process, enum departure departure) {
    inbox_post(&ingest->inbox, command_new(COMMAND_DETACH, process, departure, 0));
}

void ingest_traced(struct ingest *ingest, uint32_t process, int64_t start_ns, int64_t end_ns) {
    struct command *command = command_new(COMMAND_TRACED, process, 0, 0);
    command->since_ns = start_ns;
    command->time_ns = end_ns;
    inbox_post(&ingest->inbox, command);
}

void ingest_exit(struct ingest *ingest, uint32_t process, int wait_status, int64_t time_ns) {
    struct command *command = command_new(COMMAND_EXIT, process, wait_status, 0);
    command->time_ns = time_ns;
    inbox_post(&ingest->inbox, command);
}

void ingest_diagnose(struct ingest *ingest, uint32_t process, enum severity severity,
                     const char *format, ...) {
    enum {
        TEXT_BYTES = 512
    };
    struct command *command = command_new(COMMAND_DIAGNOSE, process, severity, TEXT_BYTES);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command->data, TEXT_BYTES, format, arguments);
    va_end(arguments);
    inbox_post(&ingest->inbox, command);
}

void ingest_lose_from(struct ingest *ingest, int64_t since_ns, enum loss_reason reason) {
    struct command *command = command_new(COMMAND_LOSE, NO_PROCESS, reason, 0);
    command->time_ns = since_ns;
    inbox_post(&ingest->inbox, command);
}

bool ingest_samples(struct ingest *ingest, const struct packet *packet) {
    size_t bytes = packet_bytes(packet);
    if (!inbox_has_room_for_samples(&ingest->inbox, bytes))
        return false;
    struct command *command = command_new(COMMAND_SAMPLES, NO_PROCESS, 0, bytes);
    memcpy(command->data, packet, bytes);
    inbox_post(&ingest->inbox, command);
    return true;
}

void ingest_lose_samples(struct ingest *ingest, enum loss_reason reason, int64_t start_ns,
                         int64_t end_ns) {
    struct command *command = command_new(COMMAND_LOSE_SAMPLES, NO_PROCESS, reason, 0);
    command->since_ns = start_ns;
    command->time_ns = end_ns;
    inbox_post(&ingest->inbox, command);
}

void ingest_refuse_more(struct ingest *ingest) {
    inbox_post(&ingest->inbox, command_new(COMMAND_REFUSE_MORE, NO_PROCESS, 0, 0));
}

void ingest_seal(struct ingest *ingest) {
    inbox_post(&ingest->inbox, command_new(COMMAND_SEAL, NO_PROCESS, 0, 0));
}
