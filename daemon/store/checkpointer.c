#include "checkpointer.h"

#include <uv.h>

/* Little enough to be moved quickly at the seal. */
#define STEP_BYTES (2 << 20)

struct checkpointer {
    sqlite3 *db;
    const char *path;
    uint64_t restart_bytes;
    uint64_t log_bytes;
    uint64_t asked_at_bytes;
    bool started;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t changed;
    bool working; /* these two under the lock */
    bool ending;
};

/* A failure here loses nothing: the writer's own checkpoint does the work, or finds the fault. */
static void run(void *context) {
    struct checkpointer *checkpointer = context;
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    sqlite3_open_v2(checkpointer->path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    uv_mutex_lock(&checkpointer->lock);
    while (!checkpointer->ending) {
        if (!checkpointer->working) {
            uv_cond_wait(&checkpointer->changed, &checkpointer->lock);
            continue;
        }
        uv_mutex_unlock(&checkpointer->lock);
        sqlite3_exec(db, "PRAGMA wal_checkpoint(PASSIVE)", NULL, NULL, NULL);
        uv_mutex_lock(&checkpointer->lock);
        checkpointer->working = false;
        uv_cond_broadcast(&checkpointer->changed);
    }
    uv_mutex_unlock(&checkpointer->lock);
}

static int on_commit(void *context, sqlite3 *db, const char *name, int pages) {
    struct checkpointer *checkpointer = context;
    uint64_t log_bytes = (uint64_t)pages * STORE_PAGE_BYTES;
    if (log_bytes < checkpointer->log_bytes)
        checkpointer->asked_at_bytes = 0;
    checkpointer->log_bytes = log_bytes;
    bool restart = log_bytes >= checkpointer->restart_bytes;
    if (!restart && log_bytes < checkpointer->asked_at_bytes + STEP_BYTES)
        return SQLITE_OK;
    if (!checkpointer->started && !restart)
        checkpointer->started = uv_thread_create(&checkpointer->thread, run, checkpointer) == 0;

    uv_mutex_lock(&checkpointer->lock);
    while (checkpointer->working && log_bytes >= 2 * checkpointer->restart_bytes)
        uv_cond_wait(&checkpointer->changed, &checkpointer->lock);
    bool idle = !checkpointer->working;
    if (idle && !restart && checkpointer->started) {
        checkpointer->asked_at_bytes = log_bytes;
        checkpointer->working = true;
        uv_cond_broadcast(&checkpointer->changed);
    }
    uv_mutex_unlock(&checkpointer->lock);
    if (idle && restart)
        sqlite3_wal_checkpoint(db, name);
    return SQLITE_OK;
}

struct checkpointer *checkpointer_new(sqlite3 *db, uint64_t restart_bytes) {
    struct checkpointer *made = calloc(1, sizeof(*made));
    if (!made)
        return NULL;
    made->db = db;
    made->path = sqlite3_db_filename(db, "main");
    made->restart_bytes = restart_bytes;
    uv_mutex_init(&made->lock);
    uv_cond_init(&made->changed);
    sqlite3_wal_hook(db, on_commit, made);
    return made;
}

void checkpointer_free(struct checkpointer *checkpointer) {
    if (!checkpointer)
        return;
    sqlite3_wal_hook(checkpointer->db, NULL, NULL);
    uv_mutex_lock(&checkpointer->lock);
    checkpointer->ending = true;
    uv_cond_broadcast(&checkpointer->changed);
    uv_mutex_unlock(&checkpointer->lock);
    if (checkpointer->started)
        uv_thread_join(&checkpointer->thread);
    uv_cond_destroy(&checkpointer->changed);
    uv_mutex_destroy(&checkpointer->lock);
    free(checkpointer);
}

void checkpointer_catch_up(struct checkpointer *checkpointer) {
    int pages;
    int moved;
    if (sqlite3_wal_checkpoint_v2(checkpointer->db, NULL, SQLITE_CHECKPOINT_PASSIVE, &pages,
                                  &moved) == SQLITE_OK &&
        moved == pages)
        checkpointer->log_bytes = checkpointer->asked_at_bytes = 0;
}

uint64_t checkpointer_log_bytes(const struct checkpointer *checkpointer) {
    return checkpointer->log_bytes;
}
