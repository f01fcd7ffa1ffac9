#include "unit.h"

#include "control/procfs.h"
#include "ingest/demangle.h"
#include "units.h"
#include "utf8.h"

#define BAD "\xef\xbf\xbd"
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void invalid_utf8_is_replaced_byte_by_byte(void **state) {
    static const char *const cases[][2] = {
        {"a\xc3\xa9\xf0\x9f\x98\x80", "a\xc3\xa9\xf0\x9f\x98\x80"},
        {"\xc0\xaf", BAD BAD},                 /* overlong */
        {"\xed\xa0\x80", BAD BAD BAD},         /* a surrogate */
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD}, /* beyond Unicode */
        {"x\xe2\x82", "x" BAD BAD},            /* cut off */
    };
    char out[64];
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        utf8_repair(cases[i][0], strlen(cases[i][0]), out);
        assert_string_equal(out, cases[i][1]);
    }
    utf8_repair("a\0z", 3, out);
    assert_string_equal(out, "a" BAD "z");
}

static void units_are_read_as_people_write_them_and_never_guessed(void **state) {
    uint64_t value;
    assert_ok(units_parse_size("1.5 gib", &value));
    assert_int_equal(value, UINT64_C(3) << 29);
    assert_ok(units_parse_duration("90 minutes", &value));
    assert_int_equal(value, 5400000);

    static const char *const unclear[] = {"10", "1,5s", "-1s", "1e3s", "0x10s", "s", "", "1h30m"};
    for (size_t i = 0; i < ARRAY_SIZE(unclear); i++)
        assert_int_equal(units_parse_duration(unclear[i], &value), -EINVAL);
    assert_int_equal(units_parse_size("99999999999T", &value), -ERANGE);
    assert_int_equal(units_parse_count("+3", 10, &value), -EINVAL);
}

static void kernels_get_their_written_and_their_short_names(void **state) {
    static const char *const cases[][3] = {
        {"_ZN2at6native6kernelILi4ESt5arrayIPcLm3EEEEviT0_",
         "void at::native::kernel<4, std::array<char*, 3ul> >(int, std::array<char*, 3ul>)",
         "kernel"},
        {"_ZN12_GLOBAL__N_14fillEPf", "(anonymous namespace)::fill(float*)", "fill"},
        {"triton_poi_fused_0", "triton_poi_fused_0", "triton_poi_fused_0"},
        {"_Z9cut", "_Z9cut", "_Z9cut"},
        {"i", "i", "i"},
    };
    static struct demangled out;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        demangle(cases[i][0], &out);
        assert_string_equal(out.name, cases[i][1]);
        assert_string_equal(out.short_name, cases[i][2]);
    }
}

static void a_frame_keeps_its_namespaces_and_loses_its_arguments(void **state) {
    static const char *const cases[][2] = {
        {"main", "main"},
        {"for_each<iterator<T*>, main()::<lambda(auto:1&)> >", "for_each"},
        {"_ZN2at6native10gpu_kernelINS0_3AddIfEEEEvRKT_", "at::native::gpu_kernel"},
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"},
        {"_ZN1aIiElsEi", "a::operator<<"},
        {"_ZN1aIiEptEv", "a::operator->"},
        {"_ZZN1a1fIiEEvvENKUlvE_clEv", "a::f()::{lambda()#1}::operator()"},
        {"_RINvCs1234_7mycrate6reducefEB2_", "mycrate::reduce"},
        {"_ZN44_$LT$a..Net$LT$T$GT$$u20$as$u20$a..Layer$GT$7forward17h0123456789abcdefE",
         "<a::Net as a::Layer>::forward"},
    };
    static char name[DEMANGLED_MAX_BYTES];
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        demangle_frame(cases[i][0], name);
        assert_string_equal(name, cases[i][1]);
    }
}

static void a_long_name_is_demangled_and_an_explosive_one_is_left_alone(void **state) {
    static struct demangled out;
    char name[2048] = "_Z4wide1500";
    memset(name + strlen(name), 'T', 1500);
    demangle(name, &out);
    assert_string_equal(out.short_name, "wide");

    /* Each parameter is a pair of the one before. */
    size_t length = (size_t)snprintf(name, sizeof(name), "_Z1f1PIiiE");
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUV"; *digit; digit++)
        length +=
            (size_t)snprintf(name + length, sizeof(name) - length, "S_IS%c_S%c_E", *digit, *digit);
    demangle(name, &out);
    assert_string_equal(out.name, name);
}

static void jobs_pods_and_containers_come_from_the_cgroup(void **state) {
    static const char *const cases[][4] = {
        {"0::/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0\n", "4711", "", ""},
        {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"
         "12345678_1234_1234_1234_123456789abc.slice/cri-containerd-" ID ".scope\n",
         "", "12345678-1234-1234-1234-123456789abc", ID},
        {"4:memory:/docker/" ID "\n", "", "", ID},
        {"0::/user.slice/user-1000.slice/session-2.scope\n", "", "", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct process_facts facts = {0};
        procfs_parse_cgroup(cases[i][0], &facts);
        assert_string_equal(facts.job, cases[i][1]);
        assert_string_equal(facts.pod, cases[i][2]);
        assert_string_equal(facts.container, cases[i][3]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invalid_utf8_is_replaced_byte_by_byte),
        cmocka_unit_test(units_are_read_as_people_write_them_and_never_guessed),
        cmocka_unit_test(kernels_get_their_written_and_their_short_names),
        cmocka_unit_test(a_frame_keeps_its_namespaces_and_loses_its_arguments),
        cmocka_unit_test(a_long_name_is_demangled_and_an_explosive_one_is_left_alone),
        cmocka_unit_test(jobs_pods_and_containers_come_from_the_cgroup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
