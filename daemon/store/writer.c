#include "writer.h"

#include <assert.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#define BATCH_ROWS 64
#define PAGE_BYTES 4096
#define CHECKPOINT_PAGES 1000
#define MEMO_SLOTS 65536

/* Where writer_end_range finds things in a row of raw_ranges. */
enum {
    RANGE_ID,
    RANGE_START,
    RANGE_DURATION,
    RANGE_END_PAYLOAD
};

extern const char schema_sql[], views_sql[], work_columns_sql[], work_joins_sql[];

static const struct table_definition {
    const char *name;
    size_t columns;
    bool replaces; /* a later row with the same key wins; otherwise the earlier one does */
} definitions[TABLE_COUNT] = {
    [TABLE_STRINGS] = {"raw_strings", 2},
    [TABLE_PROCESSES] = {"raw_processes", 9, true},
    [TABLE_PROCESS_ENDS] = {"raw_process_ends", 4, true},
    [TABLE_LABELS] = {"raw_labels", 4, true},
    [TABLE_DEVICES] = {"raw_devices", 5, true},
    [TABLE_CLOCKS] = {"raw_clocks", 3},
    [TABLE_RANGES] = {"raw_ranges", 13},
    [TABLE_MARKS] = {"raw_marks", 9},
    [TABLE_COUNTERS] = {"raw_counters", 5},
    [TABLE_LAUNCHES] = {"raw_launches", 8},
    [TABLE_CALLS] = {"raw_calls", 11},
    [TABLE_LANES] = {"raw_lanes", 5},
    [TABLE_FUNCTIONS] = {"raw_functions", 4},
    [TABLE_SHAPES] = {"raw_shapes", 10},
    [TABLE_KERNELS] = {"raw_kernels", 7},
    [TABLE_MEMCPYS] = {"raw_memcpys", 12},
    [TABLE_MEMSETS] = {"raw_memsets", 8},
    [TABLE_ALLOCATIONS] = {"raw_allocations", 10},
    [TABLE_LOSSES] = {"raw_losses", 6},
    [TABLE_DIAGNOSTICS] = {"raw_diagnostics", 4},
};

#define MAX_COLUMNS 13

struct batch {
    sqlite3_stmt *insert_one; /* both prepared at first use */
    sqlite3_stmt *insert_all;
    uint64_t appended;
    size_t rows;
    struct cell cells[BATCH_ROWS * MAX_COLUMNS]; /* these own their texts */
};

struct writer {
    sqlite3 *db;
    sqlite3_stmt *end_range;
    sqlite3_stmt *read_string;
    sqlite3_stmt *set_progress;
    uint64_t bytes;
    uint64_t log_bytes;
    int error;
    struct failure failure;
    uint64_t refused_rows; /* since the last commit, for their key was taken */
    struct batch batches[TABLE_COUNT];
    struct {
        uint64_t hash;
        int64_t id;
    } memo[MEMO_SLOTS];
};

static char *expand_views(void) {
    static const struct {
        const char *mark;
        const char *text;
    } parts[] = {{"{work_columns}", work_columns_sql}, {"{work_joins}", work_joins_sql}};
    sqlite3_str *sql = sqlite3_str_new(NULL);
    for (const char *at = views_sql; *at; at++) {
        size_t i = 0;
        while (i < ARRAY_SIZE(parts) && strncmp(at, parts[i].mark, strlen(parts[i].mark)) != 0)
            i++;
        if (i == ARRAY_SIZE(parts)) {
            sqlite3_str_appendchar(sql, 1, *at);
            continue;
        }
        sqlite3_str_append(sql, parts[i].text, (int)strlen(parts[i].text) - 1);
        at += strlen(parts[i].mark) - 1;
    }
    return sqlite3_str_finish(sql);
}

static int create_schema(sqlite3 *db, const Gpud__SessionInfo *session, struct failure *failure) {
    char host[256] = "";
    gethostname(host, sizeof(host) - 1);
    char *views = expand_views();
    if (!views)
        return fail(failure, -ENOMEM, "out of memory");
    /* With WAL, NORMAL loses nothing when the daemon dies, and only the tail when the node does. */
    int r = database_exec_formatted(
        db, "cannot create the store", failure,
        "PRAGMA page_size = %d; PRAGMA journal_mode = WAL;"
        "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608;"
        "BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s %s"
        "INSERT INTO raw_session VALUES (%llu, %Q, %u, %Q, %lld, NULL, %Q, 0);"
        "COMMIT",
        PAGE_BYTES, STORE_APPLICATION_ID, STORE_FORMAT, schema_sql, views,
        (unsigned long long)session->id, host, session->uid, STATE_RECORDING,
        (long long)session->start_epoch_ns, GPUD_RELEASE);
    sqlite3_free(views);
    return r;
}

/* Stands in for SQLite's own checkpointing, to learn how long the log is. */
static int on_log_grown(void *context, sqlite3 *db, const char *name, int pages) {
    struct writer *writer = context;
    writer->log_bytes = (uint64_t)pages * PAGE_BYTES;
    if (pages >= CHECKPOINT_PAGES)
        sqlite3_wal_checkpoint(db, name);
    return SQLITE_OK;
}

int writer_new(const char *directory, const Gpud__SessionInfo *session, struct writer **writer,
               struct failure *failure) {
    char path[PATH_MAX];
    catalogue_store_path(directory, session->id, "", path);
    if (mknod(path, S_IFREG | 0600, 0) < 0)
        return fail(failure, negative_errno(), "cannot create %s: %m", path);

    AUTO_CLOSE_DB sqlite3 *db = NULL;
    if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return fail_database(failure, db, path);
    sqlite3_busy_timeout(db, 1000);
    int r = create_schema(db, session, failure);
    if (r < 0)
        return r;
    struct writer *made = calloc(1, sizeof(*made));
    if (!made)
        return fail(failure, -ENOMEM, "out of memory");
    made->db = db;
    sqlite3_wal_hook(db, on_log_grown, made);
    db = NULL;
    *writer = made;
    return 0;
}

static bool check(struct writer *writer, int code) {
    if (code != SQLITE_OK && code != SQLITE_DONE && code != SQLITE_ROW && !writer->error)
        writer->error = code == SQLITE_NOMEM
                            ? fail(&writer->failure, -ENOMEM, "out of memory")
                            : fail_database(&writer->failure, writer->db, "cannot write the store");
    return !writer->error;
}

static bool prepare(struct writer *writer, sqlite3_stmt **statement, const char *sql) {
    if (!*statement && !writer->error)
        check(writer, sql ? sqlite3_prepare_v3(writer->db, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                               statement, NULL)
                          : SQLITE_NOMEM);
    return !writer->error;
}

static bool prepare_insert(struct writer *writer, enum table table, size_t rows,
                           sqlite3_stmt **statement) {
    if (*statement)
        return !writer->error;
    const struct table_definition *definition = &definitions[table];
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "INSERT OR %s INTO %s VALUES ",
                        definition->replaces ? "REPLACE" : "IGNORE", definition->name);
    for (size_t i = 0; i < rows * definition->columns; i++)
        sqlite3_str_appendall(text, i == 0 ? "(?" : i % definition->columns ? ",?" : "),(?");
    sqlite3_str_appendall(text, ")");
    char *sql = sqlite3_str_finish(text);
    bool prepared = prepare(writer, statement, sql);
    sqlite3_free(sql);
    return prepared;
}

/* Returns how many rows the statement changed. */
static int run(struct writer *writer, sqlite3_stmt *statement, const struct cell *cells,
               size_t count) {
    if (sqlite3_get_autocommit(writer->db) && !writer->error)
        check(writer, sqlite3_exec(writer->db, "BEGIN IMMEDIATE", NULL, NULL, NULL));
    if (writer->error)
        return 0;
    for (size_t i = 0; i < count; i++) {
        const struct cell *cell = &cells[i];
        int place = (int)i + 1;
        if (cell->type == CELL_INTEGER)
            sqlite3_bind_int64(statement, place, cell->integer);
        else if (cell->type == CELL_REAL)
            sqlite3_bind_double(statement, place, cell->real);
        else if (cell->type == CELL_TEXT)
            sqlite3_bind_text(statement, place, cell->bytes, (int)cell->length, SQLITE_STATIC);
        else
            sqlite3_bind_null(statement, place);
    }
    bool done = check(writer, sqlite3_step(statement));
    sqlite3_reset(statement);
    return done ? sqlite3_changes(writer->db) : 0;
}

static void empty_batch(struct writer *writer, enum table table) {
    struct batch *batch = &writer->batches[table];
    for (size_t i = 0; i < batch->rows * definitions[table].columns; i++)
        if (batch->cells[i].type == CELL_TEXT)
            free((char *)batch->cells[i].bytes);
    batch->rows = 0;
}

static void flush(struct writer *writer, enum table table) {
    struct batch *batch = &writer->batches[table];
    size_t columns = definitions[table].columns;
    size_t at_once = batch->rows == BATCH_ROWS ? BATCH_ROWS : 1;
    sqlite3_stmt **insert = at_once == 1 ? &batch->insert_one : &batch->insert_all;
    for (size_t row = 0; row < batch->rows && prepare_insert(writer, table, at_once, insert);
         row += at_once)
        writer->refused_rows +=
            at_once - (size_t)run(writer, *insert, batch->cells + row * columns, at_once * columns);
    empty_batch(writer, table);
}

static struct cell own_copy(struct writer *writer, struct cell cell) {
    if (cell.type != CELL_TEXT)
        return cell;
    char *bytes = malloc(cell.length + 1);
    if (!bytes) {
        check(writer, SQLITE_NOMEM);
        return NULL_CELL;
    }
    cell.bytes = memcpy(bytes, cell.bytes, cell.length);
    return cell;
}

void writer_append(struct writer *writer, enum table table, const struct cell *row, size_t count) {
    assert(count == definitions[table].columns);
    struct batch *batch = &writer->batches[table];
    /* Flushed late, so that the end of the newest range still finds it here. */
    if (batch->rows == BATCH_ROWS)
        flush(writer, table);
    struct cell *place = batch->cells + batch->rows++ * count;
    for (size_t i = 0; i < count; i++)
        place[i] = own_copy(writer, row[i]);
    batch->appended++;
}

static uint64_t hash_cells(enum table table, const struct cell *cells, size_t count) {
    uint64_t words[MAX_COLUMNS];
    for (size_t i = 0; i < count; i++)
        words[i] = cells[i].type == CELL_TEXT   ? XXH3_64bits(cells[i].bytes, cells[i].length)
                   : cells[i].type == CELL_NULL ? (uint64_t)INT64_MIN
                                                : (uint64_t)cells[i].integer;
    return XXH3_64bits_withSeed(words, count * sizeof(words[0]), table);
}

/* A hash may live in either of two neighbouring slots. */
static int64_t recall(const struct writer *writer, uint64_t hash) {
    size_t slot = hash % MEMO_SLOTS;
    if (writer->memo[slot].hash != hash)
        slot ^= 1;
    return writer->memo[slot].hash == hash ? writer->memo[slot].id : 0;
}

static void remember(struct writer *writer, uint64_t hash, int64_t id) {
    size_t slot = hash % MEMO_SLOTS;
    if (writer->memo[slot].id)
        writer->memo[slot ^ 1] = writer->memo[slot];
    writer->memo[slot].hash = hash;
    writer->memo[slot].id = id;
}

int64_t writer_recall(struct writer *writer, enum table table, const struct cell *key,
                      size_t count) {
    return recall(writer, hash_cells(table, key, count));
}

void writer_remember(struct writer *writer, enum table table, const struct cell *key, size_t count,
                     int64_t id) {
    remember(writer, hash_cells(table, key, count), id);
}

int64_t writer_intern(struct writer *writer, enum table table, const struct cell *values,
                      size_t count) {
    uint64_t hash = hash_cells(table, values, count);
    int64_t id = recall(writer, hash);
    if (id)
        return id;
    id = (int64_t)writer->batches[table].appended + 1;
    struct cell row[MAX_COLUMNS] = {cell_integer(id)};
    memcpy(row + 1, values, count * sizeof(*values));
    writer_append(writer, table, row, count + 1);
    remember(writer, hash, id);
    return id;
}

char *writer_read_string(struct writer *writer, int64_t id) {
    flush(writer, TABLE_STRINGS);
    if (!prepare(writer, &writer->read_string, "SELECT text FROM raw_strings WHERE id = ?"))
        return NULL;
    sqlite3_bind_int64(writer->read_string, 1, id);
    int code = sqlite3_step(writer->read_string);
    check(writer, code);
    const unsigned char *text =
        code == SQLITE_ROW ? sqlite3_column_text(writer->read_string, 0) : NULL;
    char *copy = text ? strdup((const char *)text) : NULL;
    sqlite3_reset(writer->read_string);
    return copy;
}

bool writer_end_range(struct writer *writer, int64_t id, int64_t end, struct cell payload) {
    /* Most ranges are short, and end before their row has left the batch. */
    struct batch *batch = &writer->batches[TABLE_RANGES];
    for (size_t i = batch->rows; i > 0; i--) {
        struct cell *row = batch->cells + (i - 1) * definitions[TABLE_RANGES].columns;
        if (row[RANGE_ID].integer != id || row[RANGE_DURATION].type != CELL_NULL)
            continue;
        row[RANGE_DURATION] = cell_integer(MAX(end - row[RANGE_START].integer, 0));
        row[RANGE_END_PAYLOAD] = own_copy(writer, payload);
        return true;
    }
    const struct cell values[] = {cell_integer(end), payload, cell_integer(id)};
    return prepare(writer, &writer->end_range,
                   "UPDATE raw_ranges SET duration = max(? - start, 0), end_payload = ? "
                   "WHERE id = ? AND duration IS NULL") &&
           run(writer, writer->end_range, values, ARRAY_SIZE(values)) > 0;
}

int writer_commit(struct writer *writer, int64_t now, struct failure *failure) {
    for (enum table table = 0; table < TABLE_COUNT; table++)
        flush(writer, table);
    if (writer->refused_rows) {
        WRITER_APPEND(writer, TABLE_LOSSES, NULL_CELL, cell_text("any"), cell_text("duplicate_id"),
                      cell_integer((int64_t)writer->refused_rows), NULL_CELL, NULL_CELL);
        flush(writer, TABLE_LOSSES);
        writer->refused_rows = 0;
    }
    int64_t pages = 0;
    struct cell stored_until = cell_integer(now);
    if (!sqlite3_get_autocommit(writer->db) &&
        prepare(writer, &writer->set_progress, "UPDATE raw_session SET stored_until = ?") &&
        run(writer, writer->set_progress, &stored_until, 1) &&
        check(writer, database_integer(writer->db, "PRAGMA page_count", &pages)) &&
        check(writer, sqlite3_exec(writer->db, "COMMIT", NULL, NULL, NULL)))
        writer->bytes = (uint64_t)pages * PAGE_BYTES;
    if (writer->error)
        *failure = writer->failure;
    return writer->error;
}

void writer_recover(struct writer *writer) {
    for (enum table table = 0; table < TABLE_COUNT; table++)
        empty_batch(writer, table);
    if (!sqlite3_get_autocommit(writer->db))
        sqlite3_exec(writer->db, "ROLLBACK", NULL, NULL, NULL);
    /* On a full disk, the log's room is the only room there is. */
    if (writer->error)
        sqlite3_wal_checkpoint_v2(writer->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    memset(writer->memo, 0, sizeof(writer->memo));
    writer->refused_rows = 0;
    writer->error = 0;
}

sqlite3 *writer_finish(struct writer *writer) {
    writer_recover(writer);
    for (enum table table = 0; table < TABLE_COUNT; table++) {
        sqlite3_finalize(writer->batches[table].insert_one);
        sqlite3_finalize(writer->batches[table].insert_all);
    }
    sqlite3_finalize(writer->end_range);
    sqlite3_finalize(writer->read_string);
    sqlite3_finalize(writer->set_progress);
    sqlite3 *db = writer->db;
    sqlite3_wal_hook(db, NULL, NULL);
    free(writer);
    return db;
}

uint64_t writer_bytes(const struct writer *writer) {
    return writer->bytes;
}

uint64_t writer_log_bytes(const struct writer *writer) {
    return writer->log_bytes;
}

uint64_t writer_count(const struct writer *writer, enum table table) {
    return writer->batches[table].appended;
}
