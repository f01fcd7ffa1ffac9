#include "query_child.h"

#include "frame.h"
#include "reader.h"
#include "sandbox.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#define CHANNEL STDIN_FILENO
#define WATCH_US 50000
#define HEAP_BYTES (512 << 20)
#define BATCH_VALUES 4096
#define BATCH_BYTES (256 << 10)
#define MAX_COLUMNS 2000 /* SQLite's own limit */

struct sender {
    struct row_sink sink;
    size_t column_count; /* until they have been sent */
    char *columns[MAX_COLUMNS];
    size_t count;
    size_t bytes;
    Gpud__Value values[BATCH_VALUES + MAX_COLUMNS];
    Gpud__Value *pointers[BATCH_VALUES + MAX_COLUMNS];
};

static void *copy_of(const void *bytes, size_t size) {
    void *copy = malloc(size + 1);
    if (!copy)
        _exit(EXIT_FAILURE);
    return memcpy(copy, bytes, size);
}

static void discard(struct sender *sender) {
    for (size_t i = 0; i < sender->column_count; i++)
        free(sender->columns[i]);
    for (size_t i = 0; i < sender->count; i++)
        if (sender->values[i].kind_case >= GPUD__VALUE__KIND_TEXT)
            free(sender->values[i].text.data);
    sender->column_count = 0;
    sender->count = 0;
    sender->bytes = 0;
}

/* A small result is one frame. If sealing ends us, gpuctl then has all of it, or none and can ask
 * the sealed store. */
static int flush(struct sender *sender, bool last) {
    Gpud__Rows rows = GPUD__ROWS__INIT;
    rows.n_columns = sender->column_count;
    rows.columns = sender->columns;
    rows.n_values = sender->count;
    rows.values = sender->pointers;
    rows.last = last;
    const Gpud__Message *message = MESSAGE(ROWS, rows, &rows);
    int r = gpud__message__get_packed_size(message) > FRAME_REPLY_MAX_BYTES
                ? -EMSGSIZE
                : frame_send(CHANNEL, message, -1, NO_DEADLINE);
    discard(sender);
    return r;
}

static int on_columns(struct row_sink *sink, const char *const *names, size_t count) {
    struct sender *sender = (struct sender *)sink;
    if (count > MAX_COLUMNS)
        return -E2BIG;
    for (size_t i = 0; i < count; i++)
        sender->columns[sender->column_count++] = copy_of(names[i], strlen(names[i]) + 1);
    return 0;
}

static int on_row(struct row_sink *sink, const struct cell *cells, size_t count) {
    struct sender *sender = (struct sender *)sink;
    for (const struct cell *cell = cells; cell < cells + count; cell++) {
        Gpud__Value *value = &sender->values[sender->count];
        gpud__value__init(value);
        if (cell->type == CELL_INTEGER) {
            value->kind_case = GPUD__VALUE__KIND_INTEGER;
            value->integer = cell->integer;
        } else if (cell->type == CELL_REAL) {
            value->kind_case = GPUD__VALUE__KIND_REAL;
            value->real = cell->real;
        } else if (cell->type != CELL_NULL) {
            /* The two share their place in the union. */
            value->kind_case =
                cell->type == CELL_TEXT ? GPUD__VALUE__KIND_TEXT : GPUD__VALUE__KIND_BLOB;
            value->text = (ProtobufCBinaryData){cell->length, copy_of(cell->bytes, cell->length)};
            sender->bytes += cell->length;
        }
        sender->pointers[sender->count++] = value;
    }
    return sender->count >= BATCH_VALUES || sender->bytes >= BATCH_BYTES ? flush(sender, false) : 0;
}

static void send_failure(int r, struct failure *failure) {
    Gpud__Error error = GPUD__ERROR__INIT;
    error.code = -r;
    error.text = r == -ENOMEM ? "the query needs more than the 512 MiB that a live one may use; "
                                "narrow it, or run it after the session has stopped"
                              : failure->text;
    frame_send(CHANNEL, MESSAGE(ERROR, error, &error), -1, NO_DEADLINE);
}

static void end_if_hung_up(int unused) {
    int saved_errno = errno;
    if (poll(&(struct pollfd){.fd = CHANNEL}, 1, 0) > 0)
        _exit(EXIT_FAILURE);
    errno = saved_errno;
}

/* Ends the process at the deadline, or once the caller has hung up. By timers, since one step of a
 * query can take any time. */
static void watch(uint64_t deadline_ms) {
    signal(SIGALRM, SIG_DFL);
    struct itimerval deadline = {
        .it_value = {(time_t)(deadline_ms / 1000), (suseconds_t)(deadline_ms % 1000 * 1000)}};
    setitimer(ITIMER_REAL, &deadline, NULL);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = end_if_hung_up, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, WATCH_US}, {0, WATCH_US}}, NULL);
}

void query_child_main(const char *store_path, uint64_t deadline_ms) {
    static struct sender sender = {.sink = {on_columns, on_row}};
    watch(deadline_ms);
    sqlite3_hard_heap_limit64(HEAP_BYTES);

    struct failure failure;
    struct reader *reader = NULL;
    int opened = reader_open_path(store_path, "the session's store", &reader, &failure);
    if (opened == 0) {
        /* The sandbox allows no file for sorting. */
        reader_trust(reader, true);
        sqlite3_exec(reader_database(reader), "PRAGMA temp_store = MEMORY", NULL, NULL, NULL);
        reader_trust(reader, false);
    }
    int confined = sandbox_drop_root();
    if (confined == 0)
        confined = sandbox_enter();
    if (confined < 0)
        opened = fail(&failure, confined,
                      "cannot confine a live query (%s); run it after the "
                      "session has stopped",
                      strerror(-confined));

    struct frame_reader frames;
    frame_reader_init(&frames, FRAME_REQUEST_MAX_BYTES);
    for (;;) {
        AUTO_MESSAGE Gpud__Message *message = NULL;
        if (frame_receive(&frames, CHANNEL, NO_DEADLINE, &message, NULL) < 0 ||
            message->body_case != GPUD__MESSAGE__BODY_QUERY)
            _exit(EXIT_SUCCESS);
        int r =
            opened < 0 ? opened : reader_query(reader, message->query->sql, &sender.sink, &failure);
        if (r == 0 && (r = flush(&sender, true)) < 0)
            fail(&failure, r, "cannot send the result: %s", strerror(-r));
        discard(&sender);
        if (r < 0)
            send_failure(r, &failure);
    }
}
