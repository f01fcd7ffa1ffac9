/* A pool that is read into a store on the test's own thread, as a session's would be. */
#pragma once

#include "ingest/source.h"
#include "pool.h"

#include <sys/mman.h>

#define RIG_PROCESS 3

struct rig {
    struct allowance allowance;
    struct trace trace;
    struct pool *pool;
    uint32_t chunks;
    struct source *source;
    struct pool_writer writers[4];
};

static inline void rig_require(bool condition) {
    if (!condition)
        abort();
}

static inline void rig_attach(struct rig *rig) {
    int fd = pool_create(rig->chunks, &rig->pool);
    rig_require(source_new(&rig->trace, RIG_PROCESS, &fd, &rig->allowance, &rig->source) == 0);
    for (uint32_t i = 0; i < ARRAY_SIZE(rig->writers); i++)
        rig->writers[i] = (struct pool_writer){rig->pool, i + 1};
}

static inline void rig_open(struct rig *rig, const char *directory, uint64_t id, uint32_t chunks) {
    struct failure failure;
    Gpud__SessionInfo session = GPUD__SESSION_INFO__INIT;
    session.id = id;
    *rig = (struct rig){
        {1 << 20},
        {.limit_bytes = UINT64_MAX, .inspects = true, .namer = namer_new(&rig->allowance)},
        .chunks = chunks};
    rig_require(trace_open(&rig->trace, directory, &session, &failure) == 0);
    rig_attach(rig);
}

static inline void rig_commit(struct rig *rig) {
    struct failure failure;
    rig_require(trace_commit(&rig->trace, &failure) == 0);
    source_recycle(rig->source);
}

/* Makes room if need be. */
static inline void rig_put(struct rig *rig, size_t writer, const union record *records,
                           uint32_t count) {
    union record *place;
    while (!(place = pool_writer_reserve(&rig->writers[writer], count, 0))) {
        source_read(rig->source);
        rig_commit(rig);
    }
    memcpy(place, records, count * sizeof(*records));
    pool_writer_publish(&rig->writers[writer], count);
}

static inline void rig_detach(struct rig *rig) {
    source_finish(rig->source, DEPARTURE_STOPPED, 1);
    rig_commit(rig);
    source_free(rig->source);
    rig_require(rig->allowance.used_bytes == 0);
    munmap(rig->pool, pool_bytes(rig->chunks));
}

/* Returns the store. */
static inline sqlite3 *rig_close(struct rig *rig) {
    rig_detach(rig);
    namer_free(rig->trace.namer);
    return trace_close(&rig->trace);
}

static inline int64_t rig_ask(sqlite3 *db, const char *sql) {
    int64_t value = -1;
    rig_require(database_integer(db, sql, &value) == SQLITE_OK);
    return value;
}
