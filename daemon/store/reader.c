#include "reader.h"

#include "functions.h"
#include "schema.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define BUSY_MS 5000
#define VIEW_NAMES_SQL                                                                       \
    "SELECT group_concat(DISTINCT ' ' || name) FROM (SELECT * FROM sqlite_master UNION ALL " \
    "SELECT * FROM sqlite_temp_master) WHERE type = 'view'"

struct reader {
    sqlite3 *db;
    void *mapping;
    size_t mapping_bytes;
    char *path; /* if there is no mapping */
    bool trusted;
    bool abandoned;
};

struct cell cell_text(const char *text) {
    return text ? (struct cell){CELL_TEXT, (uint32_t)strlen(text), .bytes = text} : NULL_CELL;
}

int row_sink_ignore_columns(struct row_sink *sink, const char *const *names, size_t count) {
    return 0;
}

int cell_bind(sqlite3_stmt *statement, int place, const struct cell *cell) {
    switch (cell->type) {
    case CELL_INTEGER:
        return sqlite3_bind_int64(statement, place, cell->integer);
    case CELL_REAL:
        return sqlite3_bind_double(statement, place, cell->real);
    case CELL_TEXT:
        return sqlite3_bind_text(statement, place, cell->bytes, (int)cell->length, SQLITE_STATIC);
    case CELL_BLOB:
        return sqlite3_bind_blob(statement, place, cell->bytes, (int)cell->length, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, place);
    }
}

void reader_free(struct reader *reader) {
    if (!reader)
        return;
    sqlite3_close(reader->db);
    if (reader->mapping)
        munmap(reader->mapping, reader->mapping_bytes);
    free(reader->path);
    free(reader);
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *view) {
    static const char *const pragmas[] = {"table_info",      "table_xinfo", "table_list",
                                          "integrity_check", "quick_check", "function_list"};
    const struct reader *reader = context;
    if (reader->trusted)
        return SQLITE_OK;
    switch (action) {
    case SQLITE_SELECT:
    case SQLITE_READ:
    case SQLITE_RECURSIVE:
        return SQLITE_OK;
    case SQLITE_FUNCTION:
        return strcmp(second, "load_extension") == 0 || strcmp(second, "fts3_tokenizer") == 0
                   ? SQLITE_DENY
                   : SQLITE_OK;
    case SQLITE_PRAGMA:
        for (size_t i = 0; i < ARRAY_SIZE(pragmas); i++)
            if (strcasecmp(first, pragmas[i]) == 0)
                return SQLITE_OK;
        return SQLITE_DENY;
    case SQLITE_UPDATE:
        /* Asked, and never done, when a table-valued function such as json_each is first used. */
        return strcmp(first, "sqlite_master") == 0 ? SQLITE_OK : SQLITE_DENY;
    default:
        return SQLITE_DENY;
    }
}

static int check_format(sqlite3 *db, const char *name, struct failure *failure) {
    int64_t application = 0;
    int64_t format = 0;
    int64_t sessions = 0;
    int code = database_integer(db, "PRAGMA application_id", &application);
    if (code == SQLITE_NOTADB && sqlite3_strglob("*.gz", name) == 0)
        return fail(failure, -EBADMSG, "%s is not a gpud trace; if it is compressed, gunzip it",
                    name);
    if (code == SQLITE_NOTADB || (code == SQLITE_OK && application != STORE_APPLICATION_ID))
        return fail(failure, -EBADMSG, "%s is not a gpud trace", name);
    if (code == SQLITE_OK)
        code = database_integer(db, "PRAGMA user_version", &format);
    if (format > MERGED_FORMAT)
        return fail(failure, -EPROTONOSUPPORT,
                    "%s has trace format %" PRId64 ", and this gpud reads up to %d; upgrade gpud",
                    name, format, MERGED_FORMAT);
    if (code == SQLITE_OK)
        code = database_integer(db, "SELECT count(*) FROM main.session", &sessions);
    if (code == SQLITE_CORRUPT)
        return fail(failure, -EBADMSG, "%s is cut off or damaged; copy it again", name);
    return code == SQLITE_OK ? 0 : fail_database(failure, db, name);
}

bool store_has_writer(const char *path) {
    char lock_path[PATH_MAX + 8];
    snprintf(lock_path, sizeof(lock_path), "%s.lock", path);
    AUTO_CLOSE int fd = open(lock_path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}

static int make_safe(struct reader *reader) {
    sqlite3 *db = reader->db;
    sqlite3_busy_timeout(db, BUSY_MS);
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    /* A misspelt "column" must be an error, and not a string. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_set_authorizer(db, authorize, reader);
    return functions_register(db);
}

static int supply_missing_views(sqlite3 *db, const char *name, struct failure *failure) {
    AUTO_SQL char *sql = schema_stand_ins(db);
    return sql ? database_exec(db, sql, name, failure) : fail(failure, -ENOMEM, "out of memory");
}

/* Takes over `made`. A store that says "recording" and has no writer is one that no daemon has
 * sealed yet: it is shown as what it is, without being changed. */
static int finish_opening(struct reader *made, int code, const char *name, bool writer,
                          struct reader **reader, struct failure *failure) {
    sqlite3 *db = made->db;
    made->trusted = true;
    if (code == SQLITE_OK)
        code = make_safe(made);
    int r = code == SQLITE_OK ? 0 : fail_database(failure, db, name);
    if (r == 0) {
        sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
        r = check_format(db, name, failure);
    }
    if (r == 0)
        r = supply_missing_views(db, name, failure);
    int64_t recording = 0;
    if (r == 0 && !writer)
        database_integer(db, "SELECT state = 'recording' FROM main.session", &recording);
    made->abandoned = recording;
    if (recording)
        r = database_exec(db,
                          "CREATE TEMP VIEW session AS SELECT " ABANDONED_SESSION_COLUMNS
                          " FROM main.session",
                          name, failure);
    if (r < 0) {
        reader_free(made);
        return r;
    }
    made->trusted = false;
    *reader = made;
    return 0;
}

int reader_open_path(const char *path, const char *name, struct reader **reader,
                     struct failure *failure) {
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0)
        return fail(failure, negative_errno(), "cannot read %s: %m", name);
    if (!S_ISREG(status.st_mode))
        return fail(failure, -EBADMSG, "%s is not a gpud trace: it is not a regular file", name);

    /* SQLite gives a meaning to names that start with "file:" or ":". */
    AUTO_FREE char *absolute = realpath(path, NULL);
    struct reader *made = absolute ? calloc(1, sizeof(*made)) : NULL;
    if (!made)
        return fail(failure, negative_errno(), "cannot read %s: %m", name);
    made->path = absolute;
    absolute = NULL;
    int code =
        sqlite3_open_v2(made->path, &made->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    return finish_opening(made, code, name, store_has_writer(made->path), reader, failure);
}

static int lend_mapping(const struct reader *reader, sqlite3 *db, const char *schema) {
    int64_t bytes = (int64_t)reader->mapping_bytes;
    return sqlite3_deserialize(db, schema, reader->mapping, bytes, bytes,
                               SQLITE_DESERIALIZE_READONLY);
}

int reader_open_fd(int fd, const char *name, bool live, struct reader **reader,
                   struct failure *failure) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail(failure, negative_errno(), "cannot read %s: %m", name);
    struct reader *made = calloc(1, sizeof(*made));
    void *mapping =
        made ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (mapping == MAP_FAILED) {
        int r = fail(failure, negative_errno(), "cannot read %s: %m", name);
        free(made);
        return r;
    }
    made->mapping = mapping;
    made->mapping_bytes = (size_t)status.st_size;
    int code =
        sqlite3_open_v2(":memory:", &made->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (code == SQLITE_OK)
        code = lend_mapping(made, made->db, "main");
    return finish_opening(made, code, name, live, reader, failure);
}

sqlite3 *reader_database(const struct reader *reader) {
    return reader->db;
}

bool reader_is_abandoned(const struct reader *reader) {
    return reader->abandoned;
}

bool reader_is_merged(const struct reader *reader) {
    return database_has(reader->db, "main", "raw_hosts");
}

bool reader_trust(struct reader *reader, bool trusted) {
    bool before = reader->trusted;
    reader->trusted = trusted;
    return before;
}

int reader_attach(const struct reader *reader, sqlite3 *db, const char *schema,
                  struct failure *failure) {
    const char *doing = "cannot open the trace";
    AUTO_SQL char *uri =
        reader->path ? database_read_only_uri(reader->path) : sqlite3_mprintf(":memory:");
    int r = uri ? database_exec_formatted(db, doing, failure, "ATTACH %Q AS \"%w\"", uri, schema)
                : fail(failure, -ENOMEM, "out of memory");
    if (r == 0 && reader->mapping && lend_mapping(reader, db, schema) != SQLITE_OK)
        r = fail_database(failure, db, doing);
    return r;
}

int reader_open_empty(struct reader **reader, struct failure *failure) {
    struct reader *made = calloc(1, sizeof(*made));
    if (!made)
        return fail(failure, -ENOMEM, "out of memory");
    int code = sqlite3_open_v2(":memory:", &made->db,
                               SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    if (code == SQLITE_OK)
        code = make_safe(made);
    if (code != SQLITE_OK) {
        int r = fail_database(failure, made->db, "cannot open a database");
        reader_free(made);
        return r;
    }
    *reader = made;
    return 0;
}

static int refuse_writing(struct failure *failure) {
    return fail(failure, -EINVAL, "SQL is read-only here: only SELECT is allowed");
}

static int fail_query(sqlite3 *db, struct failure *failure) {
    const char *message = sqlite3_errmsg(db);
    switch (sqlite3_errcode(db) & 0xff) {
    case SQLITE_AUTH:
    case SQLITE_READONLY:
        return refuse_writing(failure);
    case SQLITE_CORRUPT:
        return fail(failure, -EBADMSG, "the trace is cut off or damaged: %s", message);
    case SQLITE_NOMEM:
        return fail(failure, -ENOMEM, "the query ran out of memory");
    default:
        break;
    }
    if (strncmp(message, "cannot modify", strlen("cannot modify")) == 0)
        return refuse_writing(failure);
    bool table = strncmp(message, "no such table", strlen("no such table")) == 0;
    bool column = strncmp(message, "no such column", strlen("no such column")) == 0;
    fail(failure, -EINVAL, "SQL error: %s%s", message,
         column ? "; gpuctl sql --schema lists the columns, and text goes in 'single quotes'" : "");

    AUTO_FINALIZE sqlite3_stmt *views = NULL;
    if (table && sqlite3_prepare_v2(db, VIEW_NAMES_SQL, -1, &views, NULL) == SQLITE_OK &&
        sqlite3_step(views) == SQLITE_ROW) {
        size_t used = strlen(failure->text);
        snprintf(failure->text + used, sizeof(failure->text) - used, "; the views are%s",
                 sqlite3_column_text(views, 0));
    }
    return -EINVAL;
}

static struct cell read_cell(sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL)
        return NULL_CELL;
    if (type == SQLITE_INTEGER)
        return cell_integer(sqlite3_column_int64(statement, column));
    if (type == SQLITE_FLOAT)
        return cell_real(sqlite3_column_double(statement, column));
    const char *bytes = type == SQLITE_TEXT ? (const void *)sqlite3_column_text(statement, column)
                                            : sqlite3_column_blob(statement, column);
    return (struct cell){type == SQLITE_TEXT ? CELL_TEXT : CELL_BLOB,
                         (uint32_t)sqlite3_column_bytes(statement, column),
                         .bytes = bytes ? bytes : ""};
}

static int deliver(sqlite3_stmt *statement, struct row_sink *sink, struct failure *failure) {
    int count = sqlite3_column_count(statement);
    AUTO_FREE const char **names = calloc((size_t)count + 1, sizeof(*names));
    AUTO_FREE struct cell *cells = calloc((size_t)count + 1, sizeof(*cells));
    if (!names || !cells)
        return fail(failure, -ENOMEM, "out of memory");

    /* The first step comes before the heading, so that most errors leave no output. */
    int code = sqlite3_step(statement);
    int r = 0;
    for (int i = 0; i < count; i++)
        names[i] = sqlite3_column_name(statement, i) ? sqlite3_column_name(statement, i) : "";
    if (code == SQLITE_ROW || code == SQLITE_DONE)
        r = sink->columns(sink, names, (size_t)count);
    for (; code == SQLITE_ROW && r == 0; code = sqlite3_step(statement)) {
        for (int i = 0; i < count; i++)
            cells[i] = read_cell(statement, i);
        r = sink->row(sink, cells, (size_t)count);
    }
    if (r < 0)
        return fail(failure, r, "cannot write the result: %s", strerror(-r));
    return code == SQLITE_DONE ? 0 : fail_query(sqlite3_db_handle(statement), failure);
}

int reader_query(struct reader *reader, const char *sql, struct row_sink *sink,
                 struct failure *failure) {
    AUTO_FINALIZE sqlite3_stmt *statement = NULL;
    AUTO_FINALIZE sqlite3_stmt *second = NULL;
    const char *rest = NULL;
    if (sqlite3_prepare_v2(reader->db, sql, -1, &statement, &rest) != SQLITE_OK)
        return fail_query(reader->db, failure);
    if (!statement)
        return fail(failure, -EINVAL, "the query is empty");
    if (sqlite3_prepare_v2(reader->db, rest, -1, &second, NULL) != SQLITE_OK || second)
        return fail(failure, -EINVAL,
                    "the query holds more than one statement; give one at a time");
    if (!sqlite3_stmt_readonly(statement))
        return refuse_writing(failure);
    return deliver(statement, sink, failure);
}
