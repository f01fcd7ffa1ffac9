/* gpud: name stretches of your program, so that its GPU work can be told apart in a trace.
 *
 * Link with `pkg-config --libs gpud`. Every function may be called from any thread, with or
 * without a daemon. Outside a session the marking functions test one flag and return.
 *
 * Names are UTF-8 and are copied: they need not outlive the call. The first 8192 bytes are kept. */
#ifndef GPUD_H
#define GPUD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Saves a jump in each call. */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__) && !defined(__CUDACC__)
#define GPUD_DIRECT __attribute__((noplt))
#else
#define GPUD_DIRECT
#endif

/* Ranges that nest, on the calling thread. A pop without a recorded push is ignored. */
GPUD_DIRECT void gpud_range_push(const char *name);
GPUD_DIRECT void gpud_range_pop(void);

/* A range that may overlap others and end on another thread. The id is 0 outside a session, and
 * ending 0 does nothing. */
GPUD_DIRECT uint64_t gpud_range_start(const char *name);
GPUD_DIRECT void gpud_range_end(uint64_t id);

GPUD_DIRECT void gpud_mark(const char *name);
GPUD_DIRECT void gpud_counter(const char *name, double value);

/* Whether the marking functions record now: in a session, and with GPUD_PROFILER_RANGE only after
 * cudaProfilerStart. Ask it to save the cost of making a name, but end ranges whatever it says. */
GPUD_DIRECT int gpud_is_recording(void);

/* For a runtime whose tasks take turns on a thread, and so need ranges that are theirs alone.
 *
 * gpud_task_range_start begins a range that no work belongs to yet, and gpud_range_end ends it.
 * `parent` is another such range, from any thread, or 0 for the caller's innermost range.
 *
 * gpud_task_range_use makes `id` the innermost range of `task`, or with 0 leaves it none. A task is
 * any number but 0, and a thread's pthread_self() stands for all of that thread. The task's work
 * goes to `id` until the next such call, even after gpud_range_end, so follow an end with one.
 *
 * `running` is where the runtime keeps the task that the calling thread is running, or NULL. gpud
 * reads it at each launch and range, so a switch of tasks needs no call. It must stay valid until
 * the thread passes another, or NULL.
 *
 * A call outside a session is ignored, and each session starts with no task's range and no
 * `running`. So pass `running` in every call. */
GPUD_DIRECT uint64_t gpud_task_range_start(const char *name, uint64_t parent);
GPUD_DIRECT void gpud_task_range_use(uint64_t id, uintptr_t task, const uintptr_t *running);

#define GPUD_ALL_API_CALLS 1U  /* every CUDA call, not only those that launch or wait */
#define GPUD_PROFILER_RANGE 2U /* only between cudaProfilerStart and cudaProfilerStop */
#define GPUD_ARGUMENTS 4U      /* store the command's arguments */
#define GPUD_WAIT_WHEN_FULL 8U /* wait for a daemon that is behind, unless it stalls */
#define GPUD_WHOLE_GRAPHS 16U  /* only before CUDA starts, with CUDA_INJECTION64_PATH set */
#define GPUD_STACKS 32U        /* take the call stacks of launches and waits */

/* Grows at its end. Zero it and set `size`: struct gpud_options o = {sizeof(o)}; */
struct gpud_options {
    size_t size;
    uint64_t flags;          /* GPUD_* */
    uint64_t duration_ms;    /* after which the daemon ends the session; 0 for no limit */
    uint64_t stack_interval; /* with GPUD_STACKS: of one call in this many; 0 for all */
};

/* Asks the daemon to trace this process, and returns 0 once it is recording. `options` may be
 * NULL. Failures: -ENOENT or -ECONNREFUSED (no daemon), -EALREADY (in a session), -EDQUOT (too
 * many sessions), -EINVAL (options that this library does not know), -ETIMEDOUT (after 10 s). */
int gpud_start(const struct gpud_options *options);

/* Ends this process's session, and returns 0 once all of it is stored. Failures: as above, and
 * -ESRCH (no session), -EPERM (another user's session), -ETIMEDOUT (after 30 s). */
int gpud_stop(void);

#ifdef __cplusplus
}
#endif

#endif
