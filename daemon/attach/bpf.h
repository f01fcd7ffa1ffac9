/* Runs a seccomp filter on a system call of which some arguments are unknown. */
#pragma once

#include "arch.h"

#include <linux/filter.h>

/* An argument that could be anything, as the instruction pointer can. */
#define ANY UINT64_C(0xa11a11a11a11a11a)

/* Returns the harshest answer that the filter could give. A filter that is too involved to follow
 * kills. */
uint32_t bpf_run(const struct sock_filter *program, size_t length, int number,
                 const uint64_t arguments[CALL_ARGUMENTS]);
/* The one that the kernel would act on. */
uint32_t bpf_harsher(uint32_t first, uint32_t second);
