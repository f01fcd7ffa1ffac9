/* Our rules, against libdw's reading of the same tables, in this program and its libraries. */
#include "unit.h"

#include "stacks/frame_rule.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define STRIDE 7
#define REGISTER_RBP 6
#define REGISTER_RSP 7

static size_t agreed[BASE_REALIGNED + 1];

/* Its offset from the frame's end, 0 if it is unchanged, and 1 if it is anywhere else. */
static int64_t saved_rbp(Dwarf_Frame *frame) {
    Dwarf_Op room[3];
    Dwarf_Op *steps;
    size_t count;
    assert_ok(dwarf_frame_register(frame, REGISTER_RBP, room, &steps, &count));
    return !count                                             ? 0
           : count == 2 && steps[1].atom == DW_OP_plus_uconst ? (int64_t)steps[1].number
                                                              : 1;
}

static void compare(Dwarf_Frame *frame, struct frame_rule rule) {
    Dwarf_Op *end;
    size_t count;
    assert_ok(dwarf_frame_cfa(frame, &end, &count));
    bool plain = count == 1 && end->atom == DW_OP_bregx;
    if (rule.base == BASE_RSP || rule.base == BASE_RBP) {
        assert_true(plain);
        assert_int_equal(end->number, rule.base == BASE_RSP ? REGISTER_RSP : REGISTER_RBP);
        assert_int_equal(end->number2, rule.offset);
        assert_int_equal(saved_rbp(frame), rule.saved_rbp);
    }
    agreed[rule.base]++;
}

static int check_object(struct dl_phdr_info *object, size_t size, void *unused) {
    AUTO_CLOSE int fd = open(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", O_RDONLY);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *tables = dwarf_getcfi_elf(elf);
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++) {
        if (!tables || s->p_type != PT_LOAD || !(s->p_flags & PF_X))
            continue;
        for (uintptr_t at = s->p_vaddr; at < s->p_vaddr + MIN(s->p_memsz, 1 << 20); at += STRIDE) {
            struct frame_rule rule = frame_rule_find(object, object->dlpi_addr + at);
            Dwarf_Frame *frame = NULL;
            if (dwarf_cfi_addrframe(tables, at, &frame) == 0)
                compare(frame, rule);
            else
                assert_int_equal(rule.base, BASE_UNKNOWN);
            free(frame);
        }
    }
    dwarf_cfi_end(tables);
    elf_end(elf);
    return 0;
}

static void rules_are_libdws_and_hardly_any_code_lacks_one(void **state) {
    elf_version(EV_CURRENT);
    dl_iterate_phdr(check_object, NULL);
    assert_true(agreed[BASE_RSP] > 10000 && agreed[BASE_RBP] > 1000 && agreed[BASE_OUTERMOST]);
    assert_true(agreed[BASE_UNKNOWN] < (agreed[BASE_RSP] + agreed[BASE_RBP]) / 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_are_libdws_and_hardly_any_code_lacks_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
