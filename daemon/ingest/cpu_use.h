/* Keeps raw_cpu: how much the threads of one process that call CUDA have run, waited for a CPU, and
 * been throttled. That tells a thread that computes while the GPU idles from one that sleeps.
 *
 * It reads /proc, so it costs the process nothing. What cannot be read has no row. */
#pragma once

#include "trace.h"

#define CPU_USE_MAX_THREADS 32

struct cpu_use;

/* Returns NULL without memory. */
struct cpu_use *cpu_use_new(struct trace *trace, uint32_t process, pid_t pid);
void cpu_use_free(struct cpu_use *use);

/* `tid` is as the process sees it. */
void cpu_use_note_caller(struct cpu_use *use, uint32_t tid);
/* Does nothing if it is too soon, unless it is the `last`. */
void cpu_use_sample(struct cpu_use *use, bool last);
