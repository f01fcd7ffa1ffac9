/* One thread under ptrace, for as short a time as can be. Nothing here outlives the helper: if that
 * dies, the kernel lets the thread go, with any signal that it had taken. */
#pragma once

#include "arch.h"
#include "failure.h"

struct tracee {
    pid_t tid;  /* 0 unless it is held */
    int signal; /* to pass on */
    int64_t since_ns;
    struct registers registers;
};

#define AUTO_RELEASE __attribute__((cleanup(tracee_release)))

/* Call this once, first. */
void tracee_prepare(void);
/* -EAGAIN if the thread has ended or is taking a signal; -EPERM, with no text, if the kernel does
 * not allow it. After any other failure the helper must exit, since only that lets the thread go.
 */
int tracee_stop(struct tracee *tracee, pid_t tid, struct failure *failure);
void tracee_release(struct tracee *tracee);
/* The longest that any thread has been held. */
int64_t tracee_longest_ns(void);

bool tracee_store_registers(const struct tracee *tracee);
bool tracee_signal_mask(const struct tracee *tracee, uint64_t *mask);
void tracee_set_signal_mask(const struct tracee *tracee, uint64_t mask);
/* The address of its restartable-sequence area, or 0 if it has none or the kernel will not say. */
uint64_t tracee_rseq_area(const struct tracee *tracee);
