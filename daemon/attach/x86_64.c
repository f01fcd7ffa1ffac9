#include "arch.h"

#include "base.h"

#include <cpuid.h>
#include <elf.h>
#include <libunwind.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/syscall.h>

/* The kernel's own results for a call that is to be made again, which only a tracer sees. */
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define RED_ZONE_BYTES 128
#define SYSCALL_BYTES 2
/* x87, SSE, AVX, AVX-512 and APX, which lie in the first 2688 bytes on every processor. Starting a
 * thread leaves AMX's tiles and the protection keys alone. */
#define SAVED_FEATURES 0x800e7
#define SAVE_AREA_BYTES 2688
#define SAVE_HEADER_OFFSET 512
#define DEFAULT_MXCSR 0x1f80

const uint16_t arch_machine = EM_X86_64;
const uint32_t arch_seccomp_id = AUDIT_ARCH_X86_64;

#define TEXT(x) #x
#define NUMBER(x) TEXT(x)
#define PARAMETERS "__start_" STUB_SECTION "-" NUMBER(STUB_PARAMETER_BYTES) "(%rip)"

_Static_assert(RESUME_RETURN == 0 && offsetof(struct stub_parameters, redirected_return) == 0 &&
                   offsetof(struct stub_record, address) == 16,
               "the assembly relies on them");

/* The thread comes with a stub_record at its stack pointer, below the red zone, and leaves with
 * every register as it was. All that it saves is above the stack pointer, so a signal may come at
 * any instruction. It does not leave through rt_sigreturn, which would make the kernel forget how
 * much is left of an interrupted sleep. */
// clang-format off
__asm__(".pushsection " STUB_SECTION ", \"ax\", @progbits\n"
        "stub_return_entry:\n"
        "    lea -" NUMBER(RED_ZONE_BYTES) "(%rsp), %rsp\n"
        "    push " PARAMETERS "\n"
        "    push $0\n"
        "    push $0\n"
        "stub_entry:\n"
        "    pushfq\n"
        "    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbx\n"
        "    push %\\name\n"
        "    .endr\n"
        "    mov %rsp, %rbx\n"
        "    cld\n"
        "    sub $" NUMBER(SAVE_AREA_BYTES) ", %rsp\n"
        "    and $-64, %rsp\n"
        "    lea " NUMBER(SAVE_HEADER_OFFSET) "(%rsp), %rdi\n"
        "    xor %eax, %eax\n"
        "    mov $8, %ecx\n"
        "    rep stosq\n"
        "    mov $" NUMBER(SAVED_FEATURES) ", %eax\n"
        "    xor %edx, %edx\n"
        "    xsave64 (%rsp)\n"
        /* The new thread inherits these, and must not trap on floating-point exceptions. */
        "    fninit\n"
        "    movl $" NUMBER(DEFAULT_MXCSR) ", -4(%rsp)\n"
        "    ldmxcsr -4(%rsp)\n"

        "    lea " PARAMETERS ", %rdi\n"
        "    lea 88(%rbx), %rsi\n"
        "    call stub_divert\n"
        "    test %al, %al\n"
        "    jz 1f\n"
        /* The saved rax, and the record's address. */
        "    movq $-" NUMBER(EINTR) ", 72(%rbx)\n"
        "    addq $" NUMBER(SYSCALL_BYTES) ", 104(%rbx)\n"

        "1:  mov $" NUMBER(SAVED_FEATURES) ", %eax\n"
        "    xor %edx, %edx\n"
        "    xrstor64 (%rsp)\n"
        "    mov %rbx, %rsp\n"
        "    .irp name, rbx, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    popfq\n"
        "    lea 16(%rsp), %rsp\n"
        "    ret $" NUMBER(RED_ZONE_BYTES) "\n"
        ".popsection\n");
// clang-format on

extern const uint8_t stub_entry[] __attribute__((visibility("hidden")));
extern const uint8_t stub_return_entry[] __attribute__((visibility("hidden")));

const char *arch_obstacle(const char *status) {
    const char *features = strstr(status, "\nx86_Thread_features:");
    if (features && memmem(features, 1 + strcspn(features + 1, "\n"), "shstk", strlen("shstk")))
        return "uses a shadow stack, on which a borrowed thread cannot return; launch it with "
               "gpuctl run --idle instead";
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE))
        return "runs on a processor without XSAVE; launch it with gpuctl run --idle instead";
    return NULL;
}

uint64_t arch_pc(const struct registers *registers) {
    return registers->all.rip;
}

uint64_t arch_sp(const struct registers *registers) {
    return registers->all.rsp;
}

bool arch_register(const struct registers *registers, int number, uint64_t *value) {
    const struct user_regs_struct *r = &registers->all;
    const uint64_t values[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                               r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
                               r->r12, r->r13, r->r14, r->r15, r->rip};
    _Static_assert(ARRAY_SIZE(values) == UNW_X86_64_RIP + 1, "they are in DWARF's order");
    if (number < 0 || number > UNW_X86_64_RIP)
        return false;
    *value = values[number];
    return true;
}

/* Why the kernel will make the call again, or 0. */
static long restart_reason(const struct user_regs_struct *r) {
    long reason = (long)-r->rax;
    bool restarts =
        (reason >= ERESTARTSYS && reason <= ERESTARTNOHAND) || reason == ERESTART_RESTARTBLOCK;
    return (long)r->orig_rax >= 0 && restarts ? reason : 0;
}

struct system_call arch_system_call(const struct registers *registers) {
    const struct user_regs_struct *r = &registers->all;
    return (struct system_call){
        (long)r->orig_rax, {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}, restart_reason(r) != 0};
}

bool arch_hide_interruption(struct registers *registers) {
    /* These two have had their effect when they report EINTR. */
    long number = (long)registers->all.orig_rax;
    if (number < 0 || (long)registers->all.rax != -EINTR || number == SYS_close ||
        number == SYS_connect)
        return false;
    registers->all.rax = (uint64_t)-ERESTARTNOHAND;
    return true;
}

bool arch_is_signal_return(const uint8_t code[SIGNAL_RETURN_BYTES]) {
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    return memcmp(code, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", SIGNAL_RETURN_BYTES) == 0;
}

uint64_t arch_return_slot(uint64_t caller_sp) {
    return caller_sp - sizeof(uint64_t);
}

static uint64_t in_target(uint64_t code, const uint8_t *label) {
    return code + ((uint64_t)label - (uint64_t)__start_gpud_stub);
}

void arch_divert(struct registers *registers, uint64_t code, struct stub_record *record) {
    struct user_regs_struct *r = &registers->all;
    long reason = restart_reason(r);
    /* What the kernel would have done on the way back to the thread. */
    if (reason) {
        r->rax = reason == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : r->orig_rax;
        r->rip -= SYSCALL_BYTES;
    }
    record->resumption = !reason || reason == ERESTARTNOINTR ? RESUME_CODE
                         : reason == ERESTARTSYS             ? RESUME_CALL_UNLESS_INTERRUPTED
                                                             : RESUME_CALL_UNLESS_HANDLED;
    record->address = r->rip;
    r->orig_rax = (uint64_t)-1;
    r->rsp -= RED_ZONE_BYTES + sizeof(*record);
    r->rip = in_target(code, stub_entry);
}

uint64_t arch_return_entry(uint64_t code) {
    return in_target(code, stub_return_entry);
}
