#include "unit.h"

#include "quick_clock.h"

#include "cupti/clock.h"
#include "cupti/window.h"
#include "text.h"

static void correlation_ids_widen_across_the_wrap_in_both_directions(void **state) {
    window_restart_ids();
    window_note_call(UINT32_MAX - 1);
    assert_int_equal(window_note_call(3), (UINT64_C(1) << 32) + 3);
    assert_int_equal(window_widen(UINT32_MAX), UINT32_MAX);
    assert_int_equal(window_widen(5), (UINT64_C(1) << 32) + 5);
}

static void work_counts_by_when_it_was_launched_not_by_when_it_ran(void **state) {
    window_restart_ids();
    assert_false(window_begin_call(window_note_call(10)));
    window_open();
    assert_true(window_begin_call(window_note_call(11)));
    int64_t inside_ns = monotonic_ns();
    window_close();
    assert_false(window_begin_call(window_note_call(12)));

    struct windows windows;
    window_snapshot(&windows);
    assert_false(windows_admit(&windows, 10, inside_ns));
    assert_true(windows_admit(&windows, 11, inside_ns + NS_PER_S));
    assert_false(windows_admit(&windows, 12, inside_ns + NS_PER_S));
    assert_int_equal(window_give_up_calls(), 1);
    window_clear();
}

static void more_windows_than_fit_lose_no_work(void **state) {
    window_restart_ids();
    for (uint32_t i = 1; i <= 3 * MAX_WINDOWS; i++) {
        window_open();
        window_note_call(i);
        window_close();
    }
    struct windows windows;
    window_snapshot(&windows);
    for (uint32_t i = 1; i <= 3 * MAX_WINDOWS; i++)
        assert_true(windows_admit(&windows, i, 0));
}

static void a_timestamp_from_a_repeated_hour_is_placed_by_its_buffer(void **state) {
    /* At about 500 the wall clock went back by 300. */
    const struct clock_map map = {2, {{9700, 490, 1000}, {10000, 0, 510}}};
    assert_int_equal(clock_convert(&map, 10100, 0), 100);
    assert_int_equal(clock_convert(&map, 10400, 650), 700);
    assert_int_equal(clock_convert(&map, 10400, 350), 400);
    assert_int_equal(clock_convert(&map, 10650, 350), 950);
}

static void a_long_name_is_cut_between_characters(void **state) {
    static wchar_t wide[NAME_MAX_BYTES];
    static struct text_buffer buffer;
    wmemset(wide, 0x4e16, NAME_MAX_BYTES - 1);
    struct text text = text_of_wide(wide, &buffer);
    assert_true(text.truncated);
    assert_int_equal(text.length, NAME_MAX_BYTES / 3 * 3);
}

static void a_call_that_is_overtaken_by_the_close_is_left_out_with_its_work(void **state) {
    window_clear();
    window_restart_ids();
    window_open();
    assert_true(window_end_call(window_begin_call(window_note_call(2))));
    window_close();
    assert_int_equal(window_begin_call(window_note_call(1)), 0);
    assert_int_equal(window_begin_call(window_note_call(2)), 0);

    struct windows windows;
    window_snapshot(&windows);
    assert_false(windows_admit(&windows, 1, 0));
    assert_true(windows_admit(&windows, 2, 0));
    window_clear();
}

static void the_quick_clock_keeps_within_a_microsecond_of_the_real_one(void **state) {
    struct quick_clock clock = {0};
    int64_t latest_ns = 0;
    for (int64_t end_ns = monotonic_ns() + 200 * NS_PER_MS; latest_ns < end_ns;) {
        quick_clock_calibrate();
        int64_t before_ns = monotonic_ns();
        int64_t now_ns = quick_clock_read(&clock);
        assert_in_range(now_ns, MAX(before_ns - NS_PER_US, latest_ns), monotonic_ns() + NS_PER_US);
        latest_ns = now_ns;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quick_clock_keeps_within_a_microsecond_of_the_real_one),
        cmocka_unit_test(a_call_that_is_overtaken_by_the_close_is_left_out_with_its_work),
        cmocka_unit_test(correlation_ids_widen_across_the_wrap_in_both_directions),
        cmocka_unit_test(work_counts_by_when_it_was_launched_not_by_when_it_ran),
        cmocka_unit_test(more_windows_than_fit_lose_no_work),
        cmocka_unit_test(a_timestamp_from_a_repeated_hour_is_placed_by_its_buffer),
        cmocka_unit_test(a_long_name_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
