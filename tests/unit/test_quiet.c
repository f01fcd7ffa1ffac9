/* Telling whether a process's threads will stay asleep, on real threads. */
#include "unit.h"

#include "cupti/quiet.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

struct sleeper {
    const char *name;
    enum thread_role role;
    int timeout_ms; /* 0 for none */

    pthread_t thread;
    sem_t bell;
    _Atomic pid_t tid;
    atomic_int sleeps;
    atomic_bool done;
};

static struct sleeper *sleepers;
static size_t sleeper_count;
/* Done to the first sleeper, once the look has come to the second. */
static void (*in_mid_look)(struct sleeper *sleeper);

static void *sleep_on_and_on(void *context) {
    struct sleeper *sleeper = context;
    prctl(PR_SET_NAME, sleeper->name);
    sleeper->tid = gettid();
    while (!sleeper->done) {
        int64_t until_ns = clock_ns(CLOCK_REALTIME) + sleeper->timeout_ms * NS_PER_MS;
        struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};
        sleeper->sleeps++;
        if (sleeper->timeout_ms)
            sem_timedwait(&sleeper->bell, &until);
        else
            sem_wait(&sleeper->bell);
    }
    return NULL;
}

static void wait_for_sleep(const struct sleeper *sleeper, int sleeps) {
    char path[64];
    char call[256];
    while (sleeper->sleeps < sleeps)
        nap_ns(NS_PER_MS);
    snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", sleeper->tid);
    do {
        nap_ns(NS_PER_MS);
        read_small_file(path, call, sizeof(call));
    } while (strtol(call, NULL, 10) != SYS_futex);
}

static void wake(struct sleeper *sleeper) {
    sem_post(&sleeper->bell);
    wait_for_sleep(sleeper, 2);
}

static void end(struct sleeper *sleeper) {
    if (atomic_exchange(&sleeper->done, true))
        return;
    sem_post(&sleeper->bell);
    pthread_join(sleeper->thread, NULL);
    /* A thread is listed for a moment after it has been joined. */
    while (syscall(SYS_tgkill, getpid(), sleeper->tid, 0) == 0)
        nap_ns(100 * NS_PER_US);
}

/* Threads that are not sleepers, such as a sanitizer's, are left out of it. */
static enum thread_role role_of(pid_t tid) {
    if (in_mid_look && tid == sleepers[1].tid)
        in_mid_look(&sleepers[0]);
    for (size_t i = 0; i < sleeper_count; i++)
        if (sleepers[i].tid == tid)
            return sleepers[i].role;
    return THREAD_HELD;
}

static pid_t look_at(struct sleeper *list, size_t count, int64_t patience_ns) {
    sleepers = list;
    sleeper_count = count;
    for (size_t i = 0; i < count; i++) {
        sem_init(&list[i].bell, 0, 0);
        assert_ok(pthread_create(&list[i].thread, NULL, sleep_on_and_on, &list[i]));
        wait_for_sleep(&list[i], 1);
    }
    pid_t answer = quiet_find_restless(role_of, monotonic_ns() + patience_ns);
    for (size_t i = 0; i < count; i++)
        end(&list[i]);
    in_mid_look = NULL;
    return answer;
}

#define LOOK_AT(list) look_at(list, ARRAY_SIZE(list), 60 * NS_PER_S)

static void threads_that_only_another_can_wake_are_quiet(void **state) {
    struct sleeper list[] = {
        {"worker", THREAD_USES_CUDA}, {"pool", THREAD_OTHER}, {"far timer", THREAD_OTHER, 600000}};
    assert_int_equal(LOOK_AT(list), 0);
}

static void a_thread_on_a_near_timer_is_named(void **state) {
    struct sleeper list[] = {{"worker", THREAD_USES_CUDA}, {"ticker", THREAD_OTHER, 150}};
    pid_t restless = LOOK_AT(list);
    assert_int_equal(restless, list[1].tid);
}

static void a_thread_that_ran_is_named_though_it_sleeps_again(void **state) {
    struct sleeper list[] = {{"woken", THREAD_OTHER}, {"worker", THREAD_USES_CUDA}};
    in_mid_look = wake;
    pid_t restless = LOOK_AT(list);
    assert_int_equal(restless, list[0].tid);
}

static void a_change_in_which_threads_there_are_spoils_a_look(void **state) {
    struct sleeper list[] = {{"leaver", THREAD_HELD}, {"worker", THREAD_USES_CUDA}};
    in_mid_look = end;
    assert_int_equal(LOOK_AT(list), QUIET_UNKNOWN);
}

static void the_last_of_hundreds_of_threads_counts_too(void **state) {
    static struct sleeper list[300];
    for (size_t i = 0; i < ARRAY_SIZE(list); i++)
        list[i] = (struct sleeper){"pool", THREAD_OTHER};
    struct sleeper *last = &list[ARRAY_SIZE(list) - 1];
    last->timeout_ms = 150;
    pid_t restless = LOOK_AT(list);
    assert_int_equal(restless, last->tid);
}

static void our_own_threads_may_run_unless_they_use_cuda(void **state) {
    struct sleeper ours[] = {{"gpud", THREAD_OTHER, 1}};
    assert_int_equal(LOOK_AT(ours), 0);
    struct sleeper namesake[] = {{"gpud", THREAD_USES_CUDA, 1}};
    pid_t restless = LOOK_AT(namesake);
    assert_int_equal(restless, namesake[0].tid);
}

static void a_look_that_runs_out_of_time_says_so(void **state) {
    struct sleeper list[] = {{"worker", THREAD_USES_CUDA}};
    assert_int_equal(look_at(list, 1, 0), QUIET_TOO_LATE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_only_another_can_wake_are_quiet),
        cmocka_unit_test(a_thread_on_a_near_timer_is_named),
        cmocka_unit_test(a_thread_that_ran_is_named_though_it_sleeps_again),
        cmocka_unit_test(a_change_in_which_threads_there_are_spoils_a_look),
        cmocka_unit_test(the_last_of_hundreds_of_threads_counts_too),
        cmocka_unit_test(our_own_threads_may_run_unless_they_use_cuda),
        cmocka_unit_test(a_look_that_runs_out_of_time_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
