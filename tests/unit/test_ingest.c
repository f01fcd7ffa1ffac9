#include "unit.h"

#include "pool_reader.h"
#include "rig.h"

#define LAUNCHES 500

#define PUT(rig, writer, ...) rig_put(rig, writer, &(union record){__VA_ARGS__}, 1)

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
    rig_open(&rig, *state, 1, 64);
    uint32_t order[3 * LAUNCHES];
    uint64_t seed = 1;
    for (uint32_t i = 0; i < ARRAY_SIZE(order); i++) {
        uint32_t other = next_random(&seed) % (i + 1);
        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        union record part = part_of_launch(order[i] / 3 + 1, order[i] % 3);
        rig_put(&rig, next_random(&seed) % 2, &part, 1);
        if (next_random(&seed) % 50 == 0)
            source_read(rig.source);
    }
    union record stray = part_of_launch(LAUNCHES + 1, 2);
    rig_put(&rig, 0, &stray, 1);

    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_int_equal(rig_ask(db,
                             "SELECT count(*) FROM kernels k JOIN ranges r ON r.id = k.range_id "
                             "WHERE k.start_ns = r.start_ns + 2 AND k.launch_ns = r.start_ns + 1"),
                     LAUNCHES);
    assert_int_equal(rig_ask(db, "SELECT count(*) FROM kernels WHERE attribution IS NULL"), 1);
}

static void an_end_that_is_read_before_its_beginning_still_closes_the_range(void **state) {
    struct rig rig;
    rig_open(&rig, *state, 1, 64);
    PUT(&rig, 0, .event = {RECORD_RANGE_END, .time_ns = 30, .id = 1});
    PUT(&rig, 1, .event = {RECORD_RANGE_BEGIN, .time_ns = 10, .id = 1});
    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_int_equal(rig_ask(db, "SELECT duration_ns FROM ranges"), 20);
}

static void an_end_waits_for_a_beginning_that_is_many_turns_behind(void **state) {
    struct rig rig;
    rig_open(&rig, *state, 1, 1024);
    PUT(&rig, 0, .event = {RECORD_MARK});
    for (int i = 0; i < 5 * SOURCE_TURN_CELLS; i++)
        PUT(&rig, 1, .event = {RECORD_MARK});
    PUT(&rig, 1, .event = {RECORD_RANGE_BEGIN, .time_ns = 10, .id = 1});
    PUT(&rig, 0, .event = {RECORD_RANGE_END, .time_ns = 30, .id = 1});
    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_int_equal(rig_ask(db, "SELECT duration_ns FROM ranges"), 20);
}

static void threads_beyond_the_allowance_are_a_loss(void **state) {
    struct rig rig;
    rig_open(&rig, *state, 1, 64);
    rig.allowance.limit_bytes = 2 * POOL_NAMES_BYTES;
    for (size_t i = 0; i < 40000; i++)
        PUT(&rig, i % 4, .event = {RECORD_MARK});
    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_int_equal(rig_ask(db, "SELECT count(*) FROM marks"), 20000);
    assert_int_equal(rig_ask(db, "SELECT sum(count) FROM losses WHERE reason = 'refused'"), 20000);
    assert_true(rig_ask(db, "SELECT message LIKE '%memory_per_user%' FROM diagnostics"));
}

static void large_payloads_do_not_carry_a_store_far_past_its_limit(void **state) {
    struct rig rig;
    rig_open(&rig, *state, 1, 128);
    rig.trace.limit_bytes = 4 << 20;
    union record payload[1 + 4032 / RECORD_BYTES];
    memset(payload, 'x', sizeof(payload));
    payload[0].name = (struct record_name){RECORD_NAME, false, 1, 4032};
    rig_put(&rig, 0, payload, ARRAY_SIZE(payload));
    for (int i = 0; i < 20000; i++)
        PUT(&rig, 0, .event = {RECORD_MARK, VALUE_TEXT, .value.slot = 1});
    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_in_range(rig_ask(db, "PRAGMA page_count") * STORE_PAGE_BYTES, 4 << 20, 7 << 20);
    assert_int_equal(rig_ask(db, "SELECT count(*) + (SELECT sum(count) FROM losses) FROM marks"),
                     20000);
}

static void garbage_in_a_pool_is_counted_and_leaves_the_store_sound(void **state) {
    struct rig rig;
    rig_open(&rig, *state, 1, 64);
    uint64_t seed = 2;
    for (int i = 0; i < 10000; i++) {
        union record record;
        for (size_t byte = 0; byte < RECORD_BYTES; byte++)
            record.bytes[byte] = next_random(&seed) % 2 ? (uint8_t)next_random(&seed) : 0;
        record.type = (uint8_t)(next_random(&seed) % (RECORD_TYPE_COUNT + 2));
        rig_put(&rig, 0, &record, 1);
    }
    source_read(rig.source);
    for (uint32_t i = 0; i < 64; i++)
        pool_chunk(rig.pool, i)->published = next_random(&seed) * 3;

    AUTO_CLOSE_DB sqlite3 *db = rig_close(&rig);
    assert_true(rig_ask(db, "SELECT sum(count) FROM losses WHERE reason = 'malformed'") > 1000);
    assert_true(rig_ask(db, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"));
    assert_int_equal(rig_ask(db, "SELECT count(*) FROM ranges WHERE process_id != 3"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_scratch(kernels_find_their_ranges_in_any_order_of_arrival),
        test_in_scratch(an_end_that_is_read_before_its_beginning_still_closes_the_range),
        test_in_scratch(an_end_waits_for_a_beginning_that_is_many_turns_behind),
        test_in_scratch(threads_beyond_the_allowance_are_a_loss),
        test_in_scratch(large_payloads_do_not_carry_a_store_far_past_its_limit),
        test_in_scratch(garbage_in_a_pool_is_counted_and_leaves_the_store_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
