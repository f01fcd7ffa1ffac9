/* The parts of attaching that no process on a test machine can show. */
#include "unit.h"

#include "attach/bpf.h"
#include "attach/waits.h"

#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(answer) BPF_STMT(BPF_RET | BPF_K, answer)
#define RUN(program, first) \
    bpf_run(program, ARRAY_SIZE(program), SYS_read, (uint64_t[CALL_ARGUMENTS]){first})

static void a_shadow_stack_is_an_obstacle(void **state) {
    assert_non_null(
        strstr(arch_obstacle("Name:\ta\nx86_Thread_features:\tshstk wrss\n"), "shadow"));
    assert_null(arch_obstacle(
        "Name:\tshstk\nx86_Thread_features:\t\nx86_Thread_features_locked:\tshstk\n"));
    assert_null(arch_obstacle("Name:\ta\n"));
}

static void an_unknown_argument_gets_the_harsher_answer(void **state) {
    const struct sock_filter program[] = {LOAD(args[0]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 6),
                                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 2, 0, 1),
                                          RETURN(SECCOMP_RET_TRAP), RETURN(SECCOMP_RET_ALLOW)};
    assert_int_equal(RUN(program, 3), SECCOMP_RET_TRAP);
    assert_int_equal(RUN(program, 4), SECCOMP_RET_ALLOW);
    assert_int_equal(RUN(program, ANY), SECCOMP_RET_TRAP);
}

static void a_filter_on_the_callers_address_may_kill(void **state) {
    const struct sock_filter program[] = {
        LOAD(instruction_pointer), BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 100, 0, 1),
        RETURN(SECCOMP_RET_ALLOW), RETURN(SECCOMP_RET_KILL_PROCESS)};
    assert_int_equal(RUN(program, 0), SECCOMP_RET_KILL_PROCESS);
}

static void a_filter_that_is_too_involved_kills(void **state) {
    struct sock_filter program[64] = {LOAD(args[0])};
    for (size_t i = 1; i < ARRAY_SIZE(program) - 1; i++)
        program[i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, 0);
    program[ARRAY_SIZE(program) - 1] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
    assert_int_equal(RUN(program, 0), SECCOMP_RET_ALLOW);
    assert_int_equal(RUN(program, ANY), SECCOMP_RET_KILL_PROCESS);
}

static void waiting_for_a_lock_in_glibc_is_no_safe_point(void **state) {
    struct system_call lock = {SYS_futex, {0, FUTEX_WAIT_PRIVATE, 2}, .interrupted = true};
    assert_int_equal(wait_kind_of(&lock, false), WAIT_NONE);
    assert_int_equal(wait_kind_of(&lock, true), WAIT_PLAIN);
    assert_int_equal(wait_kind_of(&(struct system_call){SYS_read}, false), WAIT_NONE);
    assert_int_equal(wait_disturbance(&(struct system_call){SYS_recvfrom, {[3] = MSG_WAITALL}}),
                     DISTURBS_RESULT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shadow_stack_is_an_obstacle),
        cmocka_unit_test(an_unknown_argument_gets_the_harsher_answer),
        cmocka_unit_test(a_filter_on_the_callers_address_may_kill),
        cmocka_unit_test(a_filter_that_is_too_involved_kills),
        cmocka_unit_test(waiting_for_a_lock_in_glibc_is_no_safe_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
