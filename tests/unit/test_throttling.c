#include "unit.h"

#include "ingest/throttling.h"

#include <limits.h>
#include <sys/stat.h>

static void put(const char *root, const char *group, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s", root, group);
    mkdir(path, 0700);
    snprintf(path, sizeof(path), "%s%s/%s", root, group, name);
    AUTO_FCLOSE FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
}

static int64_t throttled_ns(const char *root, const char *membership) {
    struct throttling throttling;
    throttling_find(&throttling, membership, root);
    int64_t total_ns = throttling_read_ns(&throttling);
    throttling_clear(&throttling);
    return total_ns;
}

static void each_quota_from_the_cgroup_upwards_counts_once(void **state) {
    put(*state, "", "cpu.max", "800000 100000\n");
    put(*state, "", "cpu.stat", "usage_usec 9\nthrottled_usec 1\n");
    put(*state, "/pod", "cpu.max", "200000 100000\n");
    put(*state, "/pod", "cpu.stat", "usage_usec 9\nnr_throttled 5\nthrottled_usec 20\n");
    put(*state, "/pod/job", "cpu.max", "max 100000\n");
    assert_int_equal(throttled_ns(*state, "0::/pod/job\n"), 21000);
    assert_int_equal(throttled_ns(*state, "0::/\n"), 1000);
}

static void version_1_counts_where_it_has_the_controller(void **state) {
    put(*state, "/cpu", "cpu.cfs_quota_us", "-1\n");
    put(*state, "/cpu/job", "cpu.cfs_quota_us", "5000\n");
    put(*state, "/cpu/job", "cpu.stat", "nr_periods 3\nthrottled_time 77\n");
    assert_int_equal(throttled_ns(*state, "3:cpuset:/\n2:cpuacct,cpu:/job\n0::/other\n"), 77);
    assert_int_equal(throttled_ns(*state, "0::/other\n2:cpu:/\n"), 0);
}

static void a_cgroup_that_cannot_be_seen_is_unknown(void **state) {
    static const char *const memberships[] = {"0::/missing\n", "0::/..\n", "", "nonsense", "0:"};
    for (size_t i = 0; i < ARRAY_SIZE(memberships); i++)
        assert_true(throttled_ns(*state, memberships[i]) == -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_scratch(each_quota_from_the_cgroup_upwards_counts_once),
        test_in_scratch(version_1_counts_where_it_has_the_controller),
        test_in_scratch(a_cgroup_that_cannot_be_seen_is_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
