#include "unit.h"

#include "retention.h"
#include "seal.h"
#include "writer.h"

#define NOW_NS (1000000 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)

static struct failure failure;

/* Returns the session's lock if it is still recording, which `age_ns` says by being negative. */
static int add_session(const char *directory, uid_t uid, off_t bytes, int64_t age_ns) {
    Gpud__SessionInfo session = GPUD__SESSION_INFO__INIT;
    session.uid = uid;
    assert_ok(catalogue_create(directory, &failure));
    AUTO_CLOSE int lock = catalogue_add(directory, &session, &failure);
    char path[PATH_MAX];
    catalogue_store_path(directory, session.id, "", path);
    AUTO_CLOSE int store = open(path, O_WRONLY | O_CREAT, 0600);
    assert_ok(ftruncate(store, bytes));
    if (age_ns < 0)
        return take_fd(&lock);
    session.state = STATE_COMPLETE;
    session.end_epoch_ns = NOW_NS - age_ns;
    assert_ok(catalogue_finish(directory, &session, &failure));
    return -1;
}

static void assert_left_after(const char *directory, struct retention limits, const char *ids) {
    assert_true(retention_apply(directory, &limits, NOW_NS, &failure) >= 0);
    AUTO_LIST Gpud__SessionList list = GPUD__SESSION_LIST__INIT;
    assert_ok(catalogue_list(directory, ANY_USER, 0, LIST_KEPT, &list, &failure));
    char left[16] = "";
    for (size_t i = 0; i < list.n_sessions; i++)
        left[i] = (char)('0' + list.sessions[i]->id);
    assert_string_equal(left, ids);
}

static void a_user_over_their_share_pays_before_others_do(void **state) {
    add_session(*state, 1, 100, HOUR_NS);
    for (int i = 0; i < 4; i++)
        add_session(*state, 2, 100, HOUR_NS);
    assert_left_after(*state, (struct retention){300, 200, UINT32_MAX}, "145");
    assert_left_after(*state, (struct retention){200, 200, UINT32_MAX}, "15");
}

static void the_total_costs_nothing_to_a_user_within_an_equal_share(void **state) {
    add_session(*state, 1, 100, HOUR_NS);
    add_session(*state, 2, 100, HOUR_NS);
    add_session(*state, 2, 300, NS_PER_S);
    assert_left_after(*state, (struct retention){300, 1000, UINT32_MAX}, "13");
}

static void live_sessions_and_one_just_ended_outlast_any_limit(void **state) {
    add_session(*state, 1, 100, 3 * HOUR_NS);
    add_session(*state, 1, 100, HOUR_NS);
    add_session(*state, 1, 100, NS_PER_S);
    AUTO_CLOSE int lock = add_session(*state, 1, 100, -1);
    assert_true(lock >= 0);
    assert_left_after(*state, (struct retention){1000, 1000, 2 * HOUR_NS / NS_PER_MS}, "234");
    assert_left_after(*state, (struct retention){1, 1, 1}, "34");
}

static void only_a_session_without_a_writer_is_taken_for_abandoned(void **state) {
    int lock = add_session(*state, 1, 100, -1);
    assert_int_equal(seal_abandoned(*state, &failure), 0);
    close_fd(&lock);
    assert_int_equal(seal_abandoned(*state, &failure), 1);

    AUTO_LIST Gpud__SessionList list = GPUD__SESSION_LIST__INIT;
    assert_ok(catalogue_list(*state, 1, 1, 0, &list, &failure));
    assert_string_equal(list.sessions[0]->state, STATE_INTERRUPTED);
    assert_non_null(strstr(list.sessions[0]->note, "cannot be read"));
}

static sqlite3_mem_methods real_memory;
static int allocations_left = -1;

static void *failing_malloc(int size) {
    return allocations_left >= 0 && allocations_left-- == 0 ? NULL : real_memory.xMalloc(size);
}

static void a_failed_allocation_commits_all_or_nothing(void **state) {
    Gpud__SessionInfo session = GPUD__SESSION_INFO__INIT;
    int failures = 0;
    for (bool reached = true; reached;) {
        struct writer *writer;
        session.id++;
        assert_ok(writer_new(*state, &session, UINT64_MAX, &writer, &failure));
        allocations_left = (int)session.id - 1;
        for (int row = 0; row < 3; row++)
            WRITER_APPEND(writer, TABLE_CLOCKS, cell_integer(1), cell_integer(row), NULL_CELL);
        bool committed = writer_commit(writer, 0, 0, &failure) == 0;
        reached = allocations_left < 0;
        allocations_left = -1;

        int64_t rows;
        AUTO_CLOSE_DB sqlite3 *db = writer_finish(writer);
        assert_ok(database_integer(db, "SELECT count(*) FROM raw_clocks", &rows));
        assert_int_equal(rows, committed ? 3 : 0);
        failures += !committed;
    }
    assert_true(failures > 0);
}

int main(void) {
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
    sqlite3_mem_methods memory = real_memory;
    memory.xMalloc = failing_malloc;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);

    const struct CMUnitTest tests[] = {
        test_in_scratch(a_user_over_their_share_pays_before_others_do),
        test_in_scratch(the_total_costs_nothing_to_a_user_within_an_equal_share),
        test_in_scratch(live_sessions_and_one_just_ended_outlast_any_limit),
        test_in_scratch(only_a_session_without_a_writer_is_taken_for_abandoned),
        test_in_scratch(a_failed_allocation_commits_all_or_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
