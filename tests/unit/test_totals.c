/* The totals that ingest keeps must equal what a scan of the rows gives, whatever comes when. */
#include "unit.h"

#include "rig.h"

#define NAMES 7
#define MAX_DEPTH 6

/* Each counts the rows on which a total and a scan disagree. */
#define DIFFERENCE(kept, scanned)                                                    \
    "SELECT (SELECT count(*) FROM (" kept " EXCEPT SELECT * FROM (" scanned "))) + " \
    "(SELECT count(*) FROM (SELECT * FROM (" scanned ") EXCEPT " kept "))"

static const char *const differences[] = {
    DIFFERENCE("SELECT name, device, count, total_ns, min_ns, max_ns FROM kernel_totals",
               "SELECT name, device, count(*), sum(duration_ns), min(duration_ns), "
               "max(duration_ns) FROM kernels GROUP BY 1, 2"),
    DIFFERENCE("SELECT name, count, host_ns FROM range_totals",
               "SELECT name, count(*), sum(duration_ns) FROM ranges GROUP BY 1"),
    DIFFERENCE("SELECT name, gpu_own_ns FROM range_totals WHERE gpu_own_ns",
               "SELECT r.name, sum(w.duration_ns) FROM gpu_work w JOIN ranges r "
               "ON r.id = w.range_id GROUP BY 1"),
    DIFFERENCE("SELECT name, gpu_ns FROM range_totals WHERE gpu_ns",
               "WITH RECURSIVE above(leaf, ns, name, parent_id) AS ("
               "SELECT r.id, sum(w.duration_ns), r.name, r.parent_id FROM gpu_work w "
               "JOIN ranges r ON r.id = w.range_id GROUP BY 1 UNION "
               "SELECT leaf, ns, r.name, r.parent_id FROM above JOIN ranges r "
               "ON r.id = above.parent_id) "
               "SELECT name, sum(ns) FROM (SELECT DISTINCT leaf, ns, name FROM above) GROUP BY 1"),
    DIFFERENCE(
        "SELECT name, gpu FROM raw_range_totals WHERE name < 0 AND gpu",
        "SELECT CASE attribution WHEN 'none' THEN -1 ELSE -2 END, sum(w.duration_ns) "
        "FROM gpu_work w LEFT JOIN ranges r ON r.id = w.range_id WHERE r.id IS NULL GROUP BY 1"),
    DIFFERENCE("SELECT device, busy_ns FROM device_totals",
               "SELECT device, sum(max(end_ns - max(start_ns, coalesce(covered, start_ns)), 0)) "
               "FROM (SELECT *, max(end_ns) OVER (PARTITION BY device ORDER BY start_ns ROWS "
               "BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered FROM gpu_work) GROUP BY 1"),
};

static void assert_totals_agree(sqlite3 *db) {
    for (size_t i = 0; i < ARRAY_SIZE(differences); i++)
        if (rig_ask(db, differences[i]))
            assert_string_equal(differences[i], "no difference");
}

/* The records of one thread, in order. */
struct script {
    size_t count;
    size_t played;
    union record *records;
};

enum thread {
    THREAD_RANGES,
    THREAD_LAUNCHES,
    THREAD_WORK,
    THREAD_COUNT
};

static void add(struct script *script, union record record) {
    script->records[script->count++] = record;
}

/* Ids are `stride` apart, so that a large one makes them meet in the tables of recent ones. */
static void write_scripts(struct script *scripts, uint64_t *seed, int steps, uint64_t stride) {
    uint64_t open[MAX_DEPTH];
    uint32_t depth = 0;
    for (int step = 1; step <= steps; step++) {
        uint64_t id = (uint64_t)step * stride;
        int64_t time_ns = step * INT64_C(100);
        uint16_t name = (uint16_t)(next_random(seed) % (NAMES + 1));
        uint32_t choice = next_random(seed) % 20;
        if (choice < 4 && depth < MAX_DEPTH) {
            add(&scripts[THREAD_RANGES],
                (union record){.event = {RECORD_RANGE_BEGIN, .name = name, .time_ns = time_ns,
                                         .id = id, .parent_id = depth ? open[depth - 1] : 0}});
            open[depth++] = id;
        } else if (choice < 8 && depth) {
            add(&scripts[THREAD_RANGES],
                (union record){
                    .event = {RECORD_RANGE_END, .time_ns = time_ns, .id = open[--depth]}});
        }
        enum attribution attribution = choice == 8 ? ATTRIBUTION_RANGE_LOST
                                       : depth     ? ATTRIBUTION_THREAD
                                                   : ATTRIBUTION_NONE;
        if (choice != 9)
            add(&scripts[THREAD_LAUNCHES],
                (union record){
                    .call = {RECORD_CALL, CALL_LAUNCH, .correlation_id = id,
                             .range_id = attribution == ATTRIBUTION_THREAD ? open[depth - 1] : 0,
                             .attribution = attribution}});
        for (uint32_t count = next_random(seed) % 3; count > 0; count--) {
            static const uint8_t types[] = {RECORD_KERNEL, RECORD_KERNEL, RECORD_MEMCPY,
                                            RECORD_MEMSET, RECORD_GRAPH,  RECORD_ALLOCATION};
            int64_t start_ns = time_ns + next_random(seed) % 3000;
            add(&scripts[THREAD_WORK],
                (union record){.work = {types[next_random(seed) % ARRAY_SIZE(types)],
                                        next_random(seed) % 2, name, .start_ns = start_ns,
                                        .end_ns = start_ns + 1 + next_random(seed) % 300,
                                        .correlation_id = id}});
        }
    }
}

static void put_names(struct rig *rig, enum thread thread) {
    for (uint16_t slot = 1; slot <= NAMES; slot++) {
        union record cells[2] = {{.name = {RECORD_NAME, false, slot, 1}}, {{'a' + slot}}};
        rig_put(rig, thread, cells, 2);
    }
}

static void open_with_devices(struct rig *rig, const char *directory, uint64_t id) {
    rig_open(rig, directory, id, 16);
    for (uint8_t device = 0; device < 2; device++)
        rig_put(rig, THREAD_WORK, &(union record){.device = {RECORD_DEVICE, device}}, 1);
}

static void check_last_commit(const char *directory, uint64_t id) {
    char path[PATH_MAX];
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    catalogue_store_path(directory, id, "", path);
    assert_ok(sqlite3_open(path, &db));
    assert_totals_agree(db);
}

static void totals_equal_a_scan_at_any_commit_whichever_thread_is_ahead(void **state) {
    for (uint64_t id = 1; id <= 24; id++) {
        uint64_t seed = id;
        int steps = id % 8 ? 1000 : 12000;
        struct script scripts[THREAD_COUNT];
        struct rig rig;
        open_with_devices(&rig, *state, id);
        for (enum thread thread = 0; thread < THREAD_COUNT; thread++) {
            scripts[thread] = (struct script){.records = calloc(2 * (size_t)steps, RECORD_BYTES)};
            put_names(&rig, thread);
        }
        write_scripts(scripts, &seed, steps, id % 3 ? 1 : 4096);

        for (int turn = 0; turn < 40 + THREAD_COUNT; turn++) {
            enum thread thread =
                turn < 40 ? next_random(&seed) % THREAD_COUNT : (id + (size_t)turn) % THREAD_COUNT;
            struct script *script = &scripts[thread];
            size_t count = turn < 40 ? next_random(&seed) % (size_t)(steps / 8) : SIZE_MAX;
            for (; count > 0 && script->played < script->count; count--)
                rig_put(&rig, thread, &script->records[script->played++], 1);
            source_read(rig.source);
            /* As when many other names have pushed these out: the same text gets a new id. */
            if (turn % 10 == 5) {
                memset(rig.trace.memo, 0, sizeof(*rig.trace.memo));
                put_names(&rig, THREAD_RANGES);
            }
            if (next_random(&seed) % 2 || turn == 20)
                rig_commit(&rig);
            if (turn == 20)
                check_last_commit(*state, id);
        }
        AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
        assert_true(rig_ask(db, "SELECT count(*) FROM range_totals WHERE gpu_ns > gpu_own_ns"));
        assert_totals_agree(db);
        for (enum thread thread = 0; thread < THREAD_COUNT; thread++)
            free(scripts[thread].records);
    }
}

static void put_kernel(struct rig *rig, uint8_t device, int64_t start_ns, int64_t end_ns) {
    rig_put(
        rig, THREAD_WORK,
        &(union record){.work = {RECORD_KERNEL, device, .start_ns = start_ns, .end_ns = end_ns}},
        1);
}

static void busy_time_is_exact_for_late_work_and_unknown_for_forgotten_times(void **state) {
    enum {
        KERNELS = 200000,
        LATE = 60000
    };
    struct rig rig;
    open_with_devices(&rig, *state, 1);
    for (int64_t i = 0; i < 2L * KERNELS; i++)
        put_kernel(&rig, i % 2, i / 2 * 10, i / 2 * 10 + 4);
    put_kernel(&rig, 0, (KERNELS - LATE) * 10L, KERNELS * 10L);
    put_kernel(&rig, 1, 5, 6);
    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_int_equal(rig_ask(db, "SELECT busy_ns FROM device_totals WHERE device = 0"),
                     (KERNELS - LATE) * 4 + LATE * 10);
    assert_true(rig_ask(db, "SELECT busy_ns IS NULL FROM device_totals WHERE device = 1"));
}

static void work_on_a_device_with_no_name_makes_all_busy_times_unknown(void **state) {
    struct rig rig;
    open_with_devices(&rig, *state, 1);
    put_kernel(&rig, 0, 10, 20);
    put_kernel(&rig, 5, 10, 20);
    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_int_equal(rig_ask(db, "SELECT count(*) FROM device_totals WHERE busy_ns IS NULL"), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_scratch(totals_equal_a_scan_at_any_commit_whichever_thread_is_ahead),
        test_in_scratch(busy_time_is_exact_for_late_work_and_unknown_for_forgotten_times),
        test_in_scratch(work_on_a_device_with_no_name_makes_all_busy_times_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
