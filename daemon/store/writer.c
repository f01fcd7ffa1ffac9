#include "writer.h"

#include "checkpointer.h"
#include "creation.h"
#include "rows.h"

#include <assert.h>
#include <string.h>

#define BATCH_ROWS 256
#define MIN_RESTART_BYTES (UINT64_C(1) << 20)
#define MAX_RESTART_BYTES (UINT64_C(32) << 20)
#define MIN_LOG_LIMIT_BYTES (UINT64_C(6) << 20)

/* Where writer_end_range finds things in a row of raw_ranges. */
enum {
    RANGE_ID,
    RANGE_START,
    RANGE_DURATION,
    RANGE_END_PAYLOAD
};

static const struct table_definition {
    const char *name;
    size_t columns;
    bool replaces;      /* a later row with the same key wins; otherwise the earlier one does */
    const char *adding; /* or else, how the two become one */
} definitions[TABLE_COUNT] = {
    [TABLE_STRINGS] = {"raw_strings", 2},
    [TABLE_PROCESSES] = {"raw_processes", 9, true},
    [TABLE_PROCESS_ENDS] = {"raw_process_ends", 4, true},
    [TABLE_TRACED] = {"raw_traced", 3, true},
    [TABLE_LABELS] = {"raw_labels", 4, true},
    [TABLE_DEVICES] = {"raw_devices", 6, true},
    [TABLE_CLOCKS] = {"raw_clocks", 3},
    [TABLE_RANGES] = {"raw_ranges", 13},
    [TABLE_MARKS] = {"raw_marks", 9},
    [TABLE_COUNTERS] = {"raw_counters", 5},
    [TABLE_CPU] = {"raw_cpu", 7},
    [TABLE_SITES] = {"raw_sites", 5},
    [TABLE_LAUNCHES] = {"raw_launches", 5},
    [TABLE_CALLS] = {"raw_calls", 8},
    [TABLE_LANES] = {"raw_lanes", 5},
    [TABLE_FUNCTIONS] = {"raw_functions", 4},
    [TABLE_SHAPES] = {"raw_shapes", 10},
    [TABLE_KERNELS] = {"raw_kernels", 7},
    [TABLE_MEMCPYS] = {"raw_memcpys", 12},
    [TABLE_MEMSETS] = {"raw_memsets", 8},
    [TABLE_ALLOCATIONS] = {"raw_allocations", 10},
    [TABLE_GRAPHS] = {"raw_graphs", 6},
    [TABLE_ACTIVITY] = {"raw_activity", 12},
    [TABLE_GAUGES] = {"raw_gauges", 10},
    [TABLE_GPU_MEMORY] = {"raw_gpu_memory", 4},
    [TABLE_XIDS] = {"raw_xids", 3},
    [TABLE_TARGETS] = {"raw_targets", 3, true},
    [TABLE_UNFINISHED] = {"raw_unfinished", 4},
    [TABLE_LOSSES] = {"raw_losses", 6},
    [TABLE_DIAGNOSTICS] = {"raw_diagnostics", 4},
    [TABLE_BUSY] = {"raw_busy", 4, true},
    [TABLE_LAUNCHED] = {"raw_launched", 11},
    [TABLE_METRICS] = {"raw_metrics", 6},
    [TABLE_CODES] = {"raw_codes", 3, true},
    [TABLE_INSTRUCTIONS] = {"raw_instructions", 8},
    [TABLE_STALLS] = {"raw_stalls", 2},
    [TABLE_DEVICE_RANGES] = {"raw_device_ranges", 8},
    [TABLE_STACKING] = {"raw_stacking", 2, true},
    [TABLE_SITE_STACKS] = {"raw_site_stacks", 2},
    [TABLE_FRAMES] = {"raw_frames", 4},
    [TABLE_PLACES] = {"raw_places", 4},
    [TABLE_PLACE_LINES] = {"raw_place_lines", 5},
    [TABLE_PC_SAMPLES] =
        {"raw_pc_samples", 5,
         .adding =
             "DO UPDATE SET samples = samples + excluded.samples, idle = idle + excluded.idle"},
    [TABLE_TALLIES] = {"raw_tallies", 8,
                       .adding =
                           "DO UPDATE SET executed = executed + excluded.executed, threads = "
                           "threads + excluded.threads, sectors = sectors + excluded.sectors, "
                           "ideal_sectors = ideal_sectors + excluded.ideal_sectors, wavefronts = "
                           "wavefronts + excluded.wavefronts, ideal_wavefronts = ideal_wavefronts "
                           "+ excluded.ideal_wavefronts"},
    [TABLE_KERNEL_TOTALS] =
        {"raw_kernel_totals", 7,
         .adding = "(process, ordinal, function) DO UPDATE SET count = count + excluded.count, "
                   "total = total + excluded.total, least = min(least, excluded.least), most = "
                   "max(most, excluded.most)"},
    [TABLE_RANGE_TOTALS] =
        {"raw_range_totals", 5,
         .adding =
             "(name) DO UPDATE SET count = count + excluded.count, host = host + excluded.host, "
             "gpu_own = gpu_own + excluded.gpu_own, gpu = gpu + excluded.gpu"},
    [TABLE_UNMATCHED] = {"raw_unmatched", 2,
                         .adding = "(id) DO UPDATE SET duration = duration + excluded.duration"},
};

static const struct {
    enum table table;
    const char *sql;
} finders[] = {
    [FIND_LAUNCH] = {TABLE_LAUNCHES, "SELECT range, attribution FROM raw_launches l JOIN raw_sites "
                                     "s ON s.id = l.site WHERE l.id = ?"},
    [FIND_RANGE] = {TABLE_RANGES, "SELECT name, parent, start FROM raw_ranges WHERE id = ?"},
    [FIND_UNMATCHED] = {TABLE_UNMATCHED, "SELECT duration FROM raw_unmatched WHERE id = ?"},
};

struct batch {
    sqlite3_stmt *insert; /* like all statements, prepared at first use */
    uint64_t appended;
    size_t rows;
    bool has_texts;
    struct cell cells[BATCH_ROWS * ROWS_MAX_COLUMNS]; /* these own their texts */
};

struct writer {
    sqlite3 *db;
    struct checkpointer *checkpointer;
    struct rows rows;
    sqlite3_stmt *end_range;
    sqlite3_stmt *read_string;
    sqlite3_stmt *set_progress;
    sqlite3_stmt *find[ARRAY_SIZE(finders)];
    uint64_t bytes;
    uint64_t limit_bytes;
    int error;
    struct failure failure;
    uint64_t text_bytes;   /* since the last commit */
    uint64_t refused_rows; /* since the last commit, for their key was taken */
    struct batch batches[TABLE_COUNT];
};

int writer_new(const char *directory, const Gpud__SessionInfo *session, uint64_t limit_bytes,
               struct writer **writer, struct failure *failure) {
    uint64_t restart_bytes = MIN(MAX(limit_bytes / 16, MIN_RESTART_BYTES), MAX_RESTART_BYTES);
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    int r = creation_make_store(directory, session, 2 * restart_bytes, &db, failure);
    if (r < 0)
        return r;
    struct writer *made = calloc(1, sizeof(*made));
    if (made && rows_register(db, &made->rows) == SQLITE_OK)
        made->checkpointer = checkpointer_new(db, restart_bytes);
    if (!made || !made->checkpointer) {
        free(made);
        return fail(failure, -ENOMEM, "out of memory");
    }
    made->limit_bytes = limit_bytes;
    made->db = db;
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

static bool prepare_insert(struct writer *writer, enum table table, sqlite3_stmt **statement) {
    if (*statement)
        return !writer->error;
    const struct table_definition *definition = &definitions[table];
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "INSERT OR %s INTO %s SELECT c0",
                        definition->replaces ? "REPLACE" : "IGNORE", definition->name);
    for (int column = 1; column < (int)definition->columns; column++)
        sqlite3_str_appendf(text, ", c%d", column);
    sqlite3_str_appendall(text, " FROM rows");
    if (definition->adding)
        sqlite3_str_appendf(text, " WHERE 1 ON CONFLICT %s", definition->adding);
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
    for (size_t i = 0; i < count; i++)
        cell_bind(statement, (int)i + 1, &cells[i]);
    bool done = check(writer, sqlite3_step(statement));
    sqlite3_reset(statement);
    return done ? sqlite3_changes(writer->db) : 0;
}

static void empty_batch(struct writer *writer, enum table table) {
    struct batch *batch = &writer->batches[table];
    for (size_t i = 0; batch->has_texts && i < batch->rows * definitions[table].columns; i++)
        if (batch->cells[i].type == CELL_TEXT)
            free((char *)batch->cells[i].bytes);
    batch->rows = 0;
    batch->has_texts = false;
}

static void flush(struct writer *writer, enum table table) {
    struct batch *batch = &writer->batches[table];
    writer->rows = (struct rows){batch->cells, definitions[table].columns, batch->rows};
    if (batch->rows && prepare_insert(writer, table, &batch->insert))
        writer->refused_rows += batch->rows - (size_t)run(writer, batch->insert, NULL, 0);
    empty_batch(writer, table);
}

static struct cell own_copy(struct writer *writer, enum table table, struct cell cell) {
    if (cell.type != CELL_TEXT)
        return cell;
    writer->batches[table].has_texts = true;
    writer->text_bytes += cell.length;
    char *bytes = malloc(cell.length + 1);
    if (!bytes) {
        check(writer, SQLITE_NOMEM);
        return NULL_CELL;
    }
    cell.bytes = memcpy(bytes, cell.bytes, cell.length);
    return cell;
}

struct cell *writer_next_row(struct writer *writer, enum table table, size_t count) {
    assert(count == definitions[table].columns);
    struct batch *batch = &writer->batches[table];
    /* Flushed late, so that the end of the newest range still finds it here. */
    if (batch->rows == BATCH_ROWS)
        flush(writer, table);
    batch->appended++;
    return batch->cells + batch->rows++ * count;
}

void writer_append(struct writer *writer, enum table table, const struct cell *row, size_t count) {
    struct cell *place = writer_next_row(writer, table, count);
    for (size_t i = 0; i < count; i++)
        place[i] = own_copy(writer, table, row[i]);
}

bool writer_find(struct writer *writer, enum lookup_of_row what, int64_t id,
                 int64_t found[FOUND_COLUMNS]) {
    flush(writer, TABLE_SITES);
    flush(writer, finders[what].table);
    if (!prepare(writer, &writer->find[what], finders[what].sql))
        return false;
    sqlite3_stmt *statement = writer->find[what];
    sqlite3_bind_int64(statement, 1, id);
    int code = sqlite3_step(statement);
    check(writer, code);
    for (int i = 0; i < sqlite3_data_count(statement); i++)
        found[i] = sqlite3_column_int64(statement, i);
    sqlite3_reset(statement);
    return code == SQLITE_ROW;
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
        row[RANGE_END_PAYLOAD] = own_copy(writer, TABLE_RANGES, payload);
        return true;
    }
    writer->text_bytes += payload.length;
    const struct cell values[] = {cell_integer(end), payload, cell_integer(id)};
    return prepare(writer, &writer->end_range,
                   "UPDATE raw_ranges SET duration = max(? - start, 0), end_payload = ? "
                   "WHERE id = ? AND duration IS NULL") &&
           run(writer, writer->end_range, values, ARRAY_SIZE(values)) > 0;
}

int writer_commit(struct writer *writer, int64_t now, int64_t sound_until,
                  struct failure *failure) {
    for (enum table table = 0; table < TABLE_COUNT; table++)
        flush(writer, table);
    if (writer->refused_rows) {
        WRITER_APPEND(writer, TABLE_LOSSES, NULL_CELL, cell_text("any"), cell_text("duplicate_id"),
                      cell_integer((int64_t)writer->refused_rows), NULL_CELL, NULL_CELL);
        flush(writer, TABLE_LOSSES);
        writer->refused_rows = 0;
    }
    int64_t pages = 0;
    const struct cell progress[] = {cell_integer(now), cell_integer(sound_until)};
    if (!sqlite3_get_autocommit(writer->db) &&
        prepare(writer, &writer->set_progress,
                "UPDATE raw_session SET stored_until = ?, sound_until = ?") &&
        run(writer, writer->set_progress, progress, ARRAY_SIZE(progress)) &&
        check(writer, database_integer(writer->db, "PRAGMA page_count", &pages)) &&
        check(writer, sqlite3_exec(writer->db, "COMMIT", NULL, NULL, NULL)))
        writer->bytes = (uint64_t)pages * STORE_PAGE_BYTES;
    writer->text_bytes = 0;
    if (!writer->error && writer_log_is_too_long(writer))
        checkpointer_catch_up(writer->checkpointer);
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

    writer->refused_rows = 0;
    writer->error = 0;
}

sqlite3 *writer_finish(struct writer *writer) {
    checkpointer_free(writer->checkpointer);
    writer_recover(writer);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        sqlite3_finalize(writer->batches[table].insert);
    for (size_t i = 0; i < ARRAY_SIZE(finders); i++)
        sqlite3_finalize(writer->find[i]);
    sqlite3_finalize(writer->end_range);
    sqlite3_finalize(writer->read_string);
    sqlite3_finalize(writer->set_progress);
    sqlite3 *db = writer->db;
    sqlite3_wal_hook(db, NULL, NULL);
    free(writer);
    return db;
}

sqlite3 *writer_database(const struct writer *writer) {
    return writer->db;
}

uint64_t writer_uncommitted_text_bytes(const struct writer *writer) {
    return writer->text_bytes;
}

uint64_t writer_bytes(const struct writer *writer) {
    return writer->bytes;
}

bool writer_log_is_too_long(const struct writer *writer) {
    return checkpointer_log_bytes(writer->checkpointer) >
           MAX(writer->limit_bytes / 4, MIN_LOG_LIMIT_BYTES);
}

uint64_t writer_count(const struct writer *writer, enum table table) {
    return writer->batches[table].appended;
}
