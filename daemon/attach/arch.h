/* All that attaching knows of a processor: its registers, its system call convention, and the
 * stub's way in and out. Another architecture needs its own file of these. */
#pragma once

#include "stub.h"

#include <stddef.h>
#include <sys/user.h>

struct registers {
    struct user_regs_struct all;
};

#define CALL_ARGUMENTS 6

/* The system call that a thread is in, or has just left. */
struct system_call {
    long number; /* negative if there is none */
    uint64_t arguments[CALL_ARGUMENTS];
    bool interrupted; /* it had not finished, and will be made again */
};

extern const uint16_t arch_machine;    /* as in an ELF header */
extern const uint32_t arch_seccomp_id; /* as a seccomp filter sees it */

/* NULL, or why the stub cannot run on a thread with this `status` file. */
const char *arch_obstacle(const char *status);

uint64_t arch_pc(const struct registers *registers);
uint64_t arch_sp(const struct registers *registers);
/* By libunwind's number. */
bool arch_register(const struct registers *registers, int number, uint64_t *value);
struct system_call arch_system_call(const struct registers *registers);
/* Stopping a thread ends some system calls with EINTR. This has the kernel make such a call again,
 * unless a signal handler runs. Returns whether it changed the registers. */
bool arch_hide_interruption(struct registers *registers);

#define SIGNAL_RETURN_BYTES 9
/* Whether this is the code that signal handlers return to. */
bool arch_is_signal_return(const uint8_t code[SIGNAL_RETURN_BYTES]);
/* Where a function's return address is, given its caller's stack pointer. */
uint64_t arch_return_slot(uint64_t caller_sp);

/* `code` is where the stub's code is in the target. This points the registers at it, and fills in
 * the record but for its signal mask. The record belongs at the new stack pointer. */
void arch_divert(struct registers *registers, uint64_t code, struct stub_record *record);
/* Where a redirected return enters the stub. */
uint64_t arch_return_entry(uint64_t code);
