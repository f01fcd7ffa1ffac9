#include "unit.h"

#include "ingest/source.h"
#include "pool.h"

#define LAUNCHES 500

struct rig {
    struct trace trace;
    struct pool *pool;
    struct source *source;
    struct pool_writer writers[2];
};

static void open_rig(struct rig *rig, const char *directory) {
    struct failure failure;
    Gpud__SessionInfo session = GPUD__SESSION_INFO__INIT;
    session.id = 1;
    *rig = (struct rig){.trace.limit_bytes = UINT64_MAX};
    assert_ok(writer_new(directory, &session, &rig->trace.writer, &failure));
    AUTO_CLOSE int fd = pool_create(64, &rig->pool);
    assert_ok(source_new(&rig->trace, 3, fd, &rig->source));
    for (uint32_t i = 0; i < ARRAY_SIZE(rig->writers); i++)
        rig->writers[i] = (struct pool_writer){rig->pool, i + 1};
}

static void put(struct pool_writer *writer, union record record) {
    union record *place = pool_writer_reserve(writer, 1, 0);
    assert_non_null(place);
    *place = record;
    pool_writer_publish(writer, 1);
}

static sqlite3 *close_rig(struct rig *rig) {
    struct failure failure;
    source_finish(rig->source, DEPARTURE_STOPPED, 1);
    assert_ok(trace_commit(&rig->trace, &failure));
    source_free(rig->source);
    pool_unmap(rig->pool);
    return writer_finish(rig->trace.writer);
}

static int64_t ask(sqlite3 *db, const char *sql) {
    int64_t value = -1;
    assert_ok(database_integer(db, sql, &value));
    return value;
}

/* The range's, the launch's and the kernel's times all say which of them belong together. */
static union record part_of_launch(uint64_t number, uint32_t part) {
    uint64_t correlation_id = UINT32_MAX - LAUNCHES / 2 + number;
    int64_t time_ns = (int64_t)number * 10;
    if (part == 0)
        return (union record){.event = {RECORD_RANGE_BEGIN, .time_ns = time_ns, .id = number}};
    if (part == 1)
        return (union record){.call = {RECORD_CALL, CALL_LAUNCH, .start_ns = time_ns + 1,
                                       .correlation_id = correlation_id, .range_id = number,
                                       .attribution = ATTRIBUTION_THREAD}};
    return (union record){
        .work = {RECORD_KERNEL, .start_ns = time_ns + 2, .correlation_id = correlation_id}};
}

static void kernels_find_their_ranges_in_any_order_of_arrival(void **state) {
    struct rig rig;
    open_rig(&rig, *state);
    uint32_t order[3 * LAUNCHES];
    uint64_t seed = 1;
    for (uint32_t i = 0; i < ARRAY_SIZE(order); i++) {
        uint32_t other = next_random(&seed) % (i + 1);
        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        put(&rig.writers[next_random(&seed) % 2], part_of_launch(order[i] / 3 + 1, order[i] % 3));
        if (next_random(&seed) % 50 == 0)
            source_read(rig.source);
    }
    put(&rig.writers[0], part_of_launch(LAUNCHES + 1, 2));

    AUTO_CLOSE_DB sqlite3 *db = close_rig(&rig);
    assert_int_equal(ask(db, "SELECT count(*) FROM kernels k JOIN ranges r ON r.id = k.range_id "
                             "WHERE k.start_ns = r.start_ns + 2 AND k.launch_ns = r.start_ns + 1"),
                     LAUNCHES);
    assert_int_equal(ask(db, "SELECT count(*) FROM kernels WHERE attribution IS NULL"), 1);
}

static void an_end_that_is_read_before_its_beginning_still_closes_the_range(void **state) {
    struct rig rig;
    open_rig(&rig, *state);
    put(&rig.writers[0], (union record){.event = {RECORD_RANGE_END, .time_ns = 30, .id = 1}});
    put(&rig.writers[1], (union record){.event = {RECORD_RANGE_BEGIN, .time_ns = 10, .id = 1}});
    AUTO_CLOSE_DB sqlite3 *db = close_rig(&rig);
    assert_int_equal(ask(db, "SELECT duration_ns FROM ranges"), 20);
}

static void garbage_in_a_pool_is_counted_and_leaves_the_store_sound(void **state) {
    struct rig rig;
    open_rig(&rig, *state);
    uint64_t seed = 2;
    for (int i = 0; i < 10000; i++) {
        union record record;
        for (size_t byte = 0; byte < RECORD_BYTES; byte++)
            record.bytes[byte] = next_random(&seed) % 2 ? (uint8_t)next_random(&seed) : 0;
        record.type = (uint8_t)(next_random(&seed) % (RECORD_TYPE_COUNT + 2));
        put(&rig.writers[0], record);
    }
    source_read(rig.source);
    for (uint32_t i = 0; i < 64; i++)
        pool_chunk(rig.pool, i)->published = next_random(&seed) * 3;

    AUTO_CLOSE_DB sqlite3 *db = close_rig(&rig);
    assert_true(ask(db, "SELECT sum(count) FROM losses WHERE reason = 'malformed'") > 1000);
    assert_true(ask(db, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"));
    assert_int_equal(ask(db, "SELECT count(*) FROM ranges WHERE process_id != 3"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_scratch(kernels_find_their_ranges_in_any_order_of_arrival),
        test_in_scratch(an_end_that_is_read_before_its_beginning_still_closes_the_range),
        test_in_scratch(garbage_in_a_pool_is_counted_and_leaves_the_store_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
