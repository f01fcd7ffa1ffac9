#include "unit.h"

#include "creation.h"
#include "history.h"
#include "history_file.h"
#include "watch/schedule.h"

#include <sys/sendfile.h>

#define HOUR_NS (3600 * NS_PER_S)
#define DAY_NS (24 * HOUR_NS)
#define START_NS (20000 * DAY_NS)
#define KERNELS 600

/* A second of one process: 100 kernels, each run six times for from 10 to 60 us. */
static const char window_sql[] =
    "CREATE TEMP VIEW numbers AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c "
    "LIMIT 600) SELECT n FROM c;"
    "INSERT INTO raw_traced VALUES (1, 0, 1000000000);"
    "INSERT INTO raw_devices (process, ordinal) VALUES (1, 0);"
    "INSERT INTO raw_lanes (id, process) VALUES (1, 1);"
    "INSERT INTO raw_strings SELECT n, 'kernel ' || n FROM numbers LIMIT 100;"
    "INSERT INTO raw_functions SELECT id, id, id, id FROM raw_strings;"
    "INSERT INTO raw_shapes (id, function) SELECT id, id FROM raw_strings;"
    "INSERT INTO raw_kernels (start, duration, lane, shape) SELECT n * 1000000, ((n - 1) / 100 + "
    "1) * 10000, 1, (n - 1) % 100 + 1 FROM numbers;"
    "PRAGMA journal_mode = DELETE";

static struct failure failure;

struct job {
    uid_t uid;
    char label[16];
    uint32_t windows;
    int64_t watched_from_ns;
    int64_t next_ns;
};

static int make_pattern(const char *directory, const char *change_sql) {
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    assert_ok(catalogue_create(directory, &failure));
    assert_ok(creation_make_store(directory, &(Gpud__SessionInfo)GPUD__SESSION_INFO__INIT, 0, &db,
                                  &failure));
    assert_ok(database_exec(db, window_sql, "", &failure));
    assert_ok(database_exec(db, change_sql, "", &failure));
    char path[PATH_MAX];
    catalogue_store_path(directory, 0, "", path);
    int fd = open(path, O_RDONLY);
    unlink(path);
    return fd;
}

static void plan(struct job *job, int64_t now_ns) {
    struct rule rule;
    rule_init(&rule);
    job->watched_from_ns = now_ns;
    job->next_ns =
        schedule_next_epoch_ns(job->label, schedule_period_ns(&rule, job->windows), now_ns);
}

static void add_window(const char *directory, int pattern, struct job *job) {
    Gpud__SessionInfo window = GPUD__SESSION_INFO__INIT;
    window.origin = GPUD__ORIGIN__ORIGIN_WINDOW;
    window.uid = job->uid;
    window.job = job->label;
    window.watched_from_epoch_ns = job->watched_from_ns;
    window.start_epoch_ns = job->next_ns;
    window.end_epoch_ns = job->next_ns + NS_PER_S;
    window.state = STATE_COMPLETE;
    AUTO_CLOSE int lock = catalogue_add(directory, &window, &failure);
    char path[PATH_MAX];
    catalogue_store_path(directory, window.id, "", path);
    AUTO_CLOSE int store = open(path, O_WRONLY | O_CREAT, 0600);
    assert_true(lock >= 0 && sendfile(store, pattern, &(off_t){0}, INT_MAX) > 0);
    assert_ok(catalogue_finish(directory, &window, &failure));
    job->windows++;
    plan(job, window.end_epoch_ns);
}

static off_t bytes_on_disk;

static int add_size(const char *path, const struct stat *status, int type, struct FTW *where) {
    bytes_on_disk += type == FTW_F && !strstr(path, "catalogue") ? status->st_size : 0;
    return 0;
}

static int64_t sum_over_pages(const char *directory, uid_t uid, const char *sql) {
    int64_t sum = 0;
    Gpud__HistoryRequest request = GPUD__HISTORY_REQUEST__INIT;
    do {
        Gpud__HistoryPage page = GPUD__HISTORY_PAGE__INIT;
        assert_ok(history_read_page(directory, uid, &request, &page, &failure));
        AUTO_CLOSE_DB sqlite3 *db = NULL;
        int64_t value, bytes = (int64_t)page.database.len;
        assert_ok(sqlite3_open(":memory:", &db));
        assert_ok(sqlite3_deserialize(db, "main", page.database.data, bytes, bytes,
                                      SQLITE_DESERIALIZE_FREEONCLOSE));
        assert_ok(database_integer(db, sql, &value));
        sum += value;
        request.after = page.next;
    } while (request.after);
    return sum;
}

/* One user has a job all week, and another a new one for an hour each day. */
static void a_week_stays_within_its_limit_and_loses_no_kernel(void **state) {
    const struct history_limits limits = {4 << 20, DAY_NS / NS_PER_MS, 90 * DAY_NS / NS_PER_MS};
    AUTO_CLOSE int pattern = make_pattern(*state, "");
    struct job lasting = {1, "lasting"};
    int64_t daily_windows = 0;
    plan(&lasting, START_NS);
    for (int day = 0; day < 7; day++) {
        int64_t dawn_ns = START_NS + day * DAY_NS;
        struct job daily = {2};
        snprintf(daily.label, sizeof(daily.label), "day %d", day);
        plan(&daily, dawn_ns);
        while (lasting.next_ns < dawn_ns + DAY_NS) {
            struct job *job =
                daily.next_ns < MIN(lasting.next_ns, dawn_ns + HOUR_NS) ? &daily : &lasting;
            add_window(*state, pattern, job);
            assert_ok(history_keep(*state, &limits, job->watched_from_ns, &failure));
            bytes_on_disk = 0;
            nftw(*state, add_size, 4, 0);
            assert_in_range(bytes_on_disk, 1, limits.bytes);
        }
        daily_windows += daily.windows;
    }

    assert_in_range(lasting.windows, 350, 400);
    assert_int_equal(sum_over_pages(*state, 1, "SELECT sum(count) FROM kernel_totals"),
                     KERNELS * lasting.windows);
    assert_int_equal(sum_over_pages(*state, 2, "SELECT sum(count) FROM kernel_totals"),
                     KERNELS * daily_windows);
    int64_t watched_ns = lasting.watched_from_ns - START_NS;
    assert_int_equal(sum_over_pages(*state, 1, "SELECT sum(watched_ns) FROM summaries"),
                     watched_ns);
    int64_t estimated_ns = sum_over_pages(*state, 1, "SELECT sum(estimated_ns) FROM kernel_totals");
    assert_in_range(estimated_ns, watched_ns / 1000 * 21 - NS_PER_MS,
                    watched_ns / 1000 * 21 + NS_PER_MS);
    assert_int_equal(
        sum_over_pages(
            *state, ANY_USER,
            "SELECT count(*) FROM kernel_totals WHERE median_ns != 30000 OR p99_ns != 60000"),
        0);

    assert_ok(history_keep(*state, &limits, START_NS + 98 * DAY_NS, &failure));
    assert_int_equal(sum_over_pages(*state, ANY_USER, "SELECT count(*) FROM summaries"), 0);
}

#define BACK_TO_BACK(first) \
    "UPDATE raw_kernels SET duration = 1e7, start = rowid * 1e7 - 1e7 + " first ";"
#define A_FEW_AT_ONCE                                                                       \
    "DELETE FROM raw_kernels WHERE rowid > 20; UPDATE raw_kernels SET correlation = rowid;" \
    "INSERT INTO raw_launches VALUES (1, 1, 0, 0, 0)"
#define OF_ITS_OWN "UPDATE raw_traced SET start = 1;"
#define ONE_SECOND "DELETE FROM raw_kernels WHERE rowid > 100"

static void a_gpu_that_is_always_busy_is_estimated_so(void **state) {
    static const char *const windows[] = {
        OF_ITS_OWN BACK_TO_BACK("4e8") ONE_SECOND, /* the launch queue is deep */
        OF_ITS_OWN BACK_TO_BACK("11e8") ONE_SECOND,
        OF_ITS_OWN BACK_TO_BACK("9e8") A_FEW_AT_ONCE, /* and the launches then stop */
        OF_ITS_OWN BACK_TO_BACK("1"), /* it was empty at the start, and then filled */
        BACK_TO_BACK("-5e6"),         /* the window was cut from a recorder */
    };
    const struct history_limits limits = {1 << 30, DAY_NS / NS_PER_MS, DAY_NS / NS_PER_MS};
    for (uid_t i = 0; i < ARRAY_SIZE(windows); i++) {
        AUTO_CLOSE int pattern = make_pattern(*state, windows[i]);
        struct job job = {i, "job"};
        plan(&job, START_NS);
        add_window(*state, pattern, &job);
        assert_ok(history_keep(*state, &limits, job.watched_from_ns, &failure));
        assert_int_equal(
            sum_over_pages(
                *state, i,
                "SELECT round(1e3 * sum(estimated_ns) / duration_ns) FROM kernel_summaries"),
            1000);
    }
}

static void a_merge_counts_neither_pauses_nor_windows_that_traced_nothing(void **state) {
    const struct history_limits limits = {1 << 30, DAY_NS / NS_PER_MS, 90 * DAY_NS / NS_PER_MS};
    int64_t watched_ns[2];
    for (int i = 0; i < 2; i++) {
        AUTO_CLOSE int pattern = make_pattern(*state, i ? "DELETE FROM raw_traced" : "");
        struct job job = {1, "job"};
        plan(&job, START_NS + i * HOUR_NS);
        add_window(*state, pattern, &job);
        watched_ns[i] = job.watched_from_ns - START_NS - i * HOUR_NS;
    }
    assert_ok(history_keep(*state, &limits, START_NS + 20 * DAY_NS, &failure));
    assert_int_equal(sum_over_pages(*state, 1, "SELECT duration_ns FROM summaries"),
                     watched_ns[0] + watched_ns[1]);
    assert_int_equal(sum_over_pages(*state, 1, "SELECT represented_ns FROM summaries"),
                     watched_ns[0]);
}

static void a_rank_with_twice_the_period_keeps_to_the_others_windows(void **state) {
    struct rule rule;
    rule_init(&rule);
    int64_t period_ns = schedule_period_ns(&rule, 63);
    assert_int_equal(schedule_period_ns(&rule, 64), 2 * period_ns);
    int64_t rarer_ns = schedule_next_epoch_ns("job", 2 * period_ns, START_NS);
    assert_int_equal(schedule_next_epoch_ns("job", period_ns, rarer_ns - 1), rarer_ns);
    assert_int_not_equal(schedule_next_epoch_ns("other", period_ns, rarer_ns - 1), rarer_ns);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_scratch(a_week_stays_within_its_limit_and_loses_no_kernel),
        test_in_scratch(a_gpu_that_is_always_busy_is_estimated_so),
        test_in_scratch(a_merge_counts_neither_pauses_nor_windows_that_traced_nothing),
        cmocka_unit_test(a_rank_with_twice_the_period_keeps_to_the_others_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
