/* What a range costs the thread that opens and closes it.
 *
 *   range_cost gpud|nvtx|domain THREADS ROUNDS
 *       prints the median nanoseconds of a push and a pop, and of two clock_gettime calls, and how
 *       many ranges there were
 *   range_cost spaced
 *       prints the same for gpud.h, with 120 us before each call
 *   range_cost flood
 *       for each input line, opens and closes that many ranges, and answers
 *
 * The threads start each round together. A round is a burst that the pool can hold, and then a
 * pause in which the daemon stores it: a dropped range would be cheaper than a recorded one. */
#include "base.h"

#include <gpud.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <string.h>

#define BURST 4000
#define SPACED_PAIRS 500
#define SPACING_NS (120 * NS_PER_US)
#define MAX_THREADS 32
#define MAX_ROUNDS 1000
#define PAUSE_PER_RANGE_NS 2000

static const char *const names[] = {"forward", "transformer.h.11.attn", "aten::linear", "step"};

static pthread_barrier_t barrier;

static long thread_count;
static long round_count;
static int64_t range_ns[MAX_THREADS * MAX_ROUNDS];
static int64_t clocks_ns[MAX_THREADS * MAX_ROUNDS];

static void through_gpud(long count) {
    for (long i = 0; i < count; i++) {
        gpud_range_push(names[i % ARRAY_SIZE(names)]);
        gpud_range_pop();
    }
}

static void through_nvtx(long count) {
    for (long i = 0; i < count; i++) {
        nvtxRangePushA(names[i % ARRAY_SIZE(names)]);
        nvtxRangePop();
    }
}

/* As NCCL and NVTX's C++ classes do it. */
static void through_nvtx_domain(long count) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("domain");
    nvtxEventAttributes_t attributes = {
        NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
        .message.registered = nvtxDomainRegisterStringA(domain, names[0])};
    for (long i = 0; i < count; i++) {
        nvtxDomainRangePushEx(domain, &attributes);
        nvtxDomainRangePop(domain);
    }
}

static void (*open_and_close)(long count) = through_gpud;

static void *measure(void *first_sample) {
    struct timespec now;
    for (long sample = *(long *)first_sample, end = sample + round_count; sample < end; sample++) {
        pthread_barrier_wait(&barrier);
        int64_t start_ns = monotonic_ns();
        for (int i = 0; i < 2 * BURST; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
        int64_t middle_ns = monotonic_ns();
        open_and_close(BURST);
        range_ns[sample] = monotonic_ns() - middle_ns;
        clocks_ns[sample] = middle_ns - start_ns;
        nap_ns(thread_count * BURST * PAUSE_PER_RANGE_NS);
    }
    return NULL;
}

static int ascending(const void *left, const void *right) {
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

static double median_of_one(int64_t *bursts_ns) {
    size_t count = (size_t)(thread_count * round_count);
    qsort(bursts_ns, count, sizeof(*bursts_ns), ascending);
    int64_t median_ns = bursts_ns[count / 2];
    return (double)median_ns / BURST;
}

static void do_nothing(void) {
}

static void read_the_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
}

static void push_or_pop(void) {
    static bool open;
    open = !open;
    if (open)
        gpud_range_push(names[1]);
    else
        gpud_range_pop();
}

/* The median time of two calls, with that of the measuring. */
static int64_t time_spaced(void (*volatile call)(void)) {
    int64_t pairs_ns[SPACED_PAIRS] = {0};
    for (int i = 0; i < 2 * SPACED_PAIRS; i++) {
        for (int64_t until_ns = monotonic_ns() + SPACING_NS; monotonic_ns() < until_ns;)
            continue;
        int64_t start_ns = monotonic_ns();
        call();
        pairs_ns[i / 2] += monotonic_ns() - start_ns;
    }
    qsort(pairs_ns, SPACED_PAIRS, sizeof(*pairs_ns), ascending);
    return pairs_ns[SPACED_PAIRS / 2];
}

static int spaced(void) {
    gpud_mark("ready");
    int64_t measuring_ns = time_spaced(do_nothing);
    int64_t two_clocks_ns = time_spaced(read_the_clock) - measuring_ns;
    printf("%lld %lld %d\n", (long long)(time_spaced(push_or_pop) - measuring_ns),
           (long long)two_clocks_ns, SPACED_PAIRS);
    return 0;
}

static int flood(void) {
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        open_and_close(strtol(line, NULL, 10));
        puts("done");
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "flood") == 0)
        return flood();
    if (argc == 2 && strcmp(argv[1], "spaced") == 0)
        return spaced();
    if (argc != 4)
        return 2;
    if (strcmp(argv[1], "gpud") != 0)
        open_and_close = strcmp(argv[1], "nvtx") == 0 ? through_nvtx : through_nvtx_domain;
    thread_count = MIN(strtol(argv[2], NULL, 10), MAX_THREADS);
    round_count = MIN(strtol(argv[3], NULL, 10), MAX_ROUNDS);

    pthread_t threads[MAX_THREADS] = {0};
    long first_samples[MAX_THREADS];
    /* Past the start of the session, in which the library still measures the clock. */

    gpud_mark("ready");
    nap_ns(200 * NS_PER_MS);
    pthread_barrier_init(&barrier, NULL, (unsigned)thread_count);
    for (long i = 0; i < thread_count; i++) {
        first_samples[i] = i * round_count;
        if (i > 0)
            pthread_create(&threads[i], NULL, measure, &first_samples[i]);
    }
    /* The main thread has more to do, since others borrow its range. */
    measure(&(long){0});
    for (long i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    printf("%f %f %ld\n", median_of_one(range_ns), median_of_one(clocks_ns),
           thread_count * round_count * BURST);
    return 0;
}
