#include "skew.h"

#include "recorder.h"

/* Only work that starts at once can show an error, and its record comes soon after its launch. */
#define LAUNCH_BITS 15
#define TAG_BITS 16
/* More than this is no error of interpolation, and is left for the reader to see. */
#define MAX_SKEW_NS (100 * NS_PER_MS)

/* Each entry is a time's low bits above more bits of the id, so that one relaxed access does. */
static _Atomic uint64_t launches[1 << LAUNCH_BITS];
static _Atomic int64_t skew_ns[UNKNOWN_DEVICE + 1];

static uint16_t tag_of(uint64_t correlation_id) {
    return (uint16_t)((correlation_id >> LAUNCH_BITS) + 1);
}

void skew_reset(void) {
    for (size_t i = 0; i < ARRAY_SIZE(skew_ns); i++)
        skew_ns[i] = 0;
}

void skew_note_launch(uint64_t correlation_id, int64_t time_ns) {
    atomic_store_explicit(&launches[correlation_id % ARRAY_SIZE(launches)],
                          (uint64_t)time_ns << TAG_BITS | tag_of(correlation_id),
                          memory_order_relaxed);
}

void skew_correct(struct record_work *work) {
    uint64_t launch = atomic_load_explicit(&launches[work->correlation_id % ARRAY_SIZE(launches)],
                                           memory_order_relaxed);
    int64_t early_ns = (int64_t)(launch - ((uint64_t)work->start_ns << TAG_BITS)) >> TAG_BITS;
    if ((uint16_t)launch != tag_of(work->correlation_id) || early_ns > MAX_SKEW_NS)
        early_ns = 0;

    int64_t known_ns = skew_ns[work->device];
    while (early_ns > known_ns &&
           !atomic_compare_exchange_weak(&skew_ns[work->device], &known_ns, early_ns))
        continue;
    work->start_ns += MAX(early_ns, known_ns);
    work->end_ns += MAX(early_ns, known_ns);
}

void skew_report(void) {
    int64_t most_ns = 0;
    for (size_t i = 0; i < ARRAY_SIZE(skew_ns); i++)
        most_ns = MAX(most_ns, skew_ns[i]);
    if (most_ns)
        recorder_diagnose(most_ns > NS_PER_MS ? SEVERITY_WARNING : SEVERITY_INFO,
                          "GPU times were moved up to %lld ns later, because CUPTI placed work "
                          "before its launch",
                          (long long)most_ns);
}
