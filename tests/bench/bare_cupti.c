/* The least that a CUPTI tracer can do, for CUDA_INJECTION64_PATH: it has empty callbacks on the
 * launch calls, counts the kernels' records, drops them, and prints "kept COUNT" at exit.
 *
 * To see what each of gpud's choices costs, BARE_BUFFER_KIB sets the size of CUPTI's buffers, and
 * BARE_FLUSH_MS has a thread flush them that often. */
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CUPTI(function) ((__typeof__(function) *)dlsym(library, #function))

int InitializeInjection(void);

static void *library;
static __typeof__(cuptiActivityGetNextRecord) *next_record;
static size_t buffer_bytes;
static atomic_long kernels;
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;

static unsigned setting(const char *name, unsigned otherwise) {
    const char *text = getenv(name);
    return text ? (unsigned)strtoul(text, NULL, 10) : otherwise;
}

static void CUPTIAPI on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(buffer_bytes);
    *size = buffer_bytes;
    *max_records = 0;
}

static void CUPTIAPI on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t valid_bytes) {
    long count = 0;
    for (CUpti_Activity *record = NULL; next_record(buffer, valid_bytes, &record) == CUPTI_SUCCESS;)
        count += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    kernels += count;
    free(buffer);
}

static void CUPTIAPI on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void *data) {
}

static void *flush_now_and_then(void *unused) {
    for (unsigned period_ms; (period_ms = setting("BARE_FLUSH_MS", 0));) {
        usleep(period_ms * 1000);
        pthread_mutex_lock(&flushing);
        CUPTI(cuptiActivityFlushAll)(0);
        pthread_mutex_unlock(&flushing);
    }
    return NULL;
}

static void report(void) {
    pthread_mutex_lock(&flushing);
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    printf("kept %ld\n", kernels);
}

int InitializeInjection(void) {
    static const CUpti_CallbackId launches[] = {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                                                CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
                                                CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch};
    static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY,
                                               CUPTI_ACTIVITY_KIND_MEMSET,
                                               CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    library = dlopen("libcupti.so.13", RTLD_NOW);
    if (!library)
        library = dlopen("/usr/local/cuda/lib64/libcupti.so.13", RTLD_NOW);
    CUpti_SubscriberHandle subscriber;
    if (!library || CUPTI(cuptiSubscribe)(&subscriber, on_call, NULL) != CUPTI_SUCCESS) {
        fputs("bare_cupti: cannot use libcupti.so.13\n", stderr);
        exit(1);
    }
    next_record = CUPTI(cuptiActivityGetNextRecord);
    buffer_bytes = (size_t)setting("BARE_BUFFER_KIB", 1024) << 10;
    CUPTI(cuptiActivityRegisterCallbacks)(on_request, on_complete);
    for (size_t i = 0; i < sizeof(launches) / sizeof(launches[0]); i++)
        CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, launches[i]);
    for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
        CUPTI(cuptiActivityEnable)(kinds[i]);

    pthread_t thread;
    pthread_create(&thread, NULL, flush_now_and_then, NULL);
    atexit(report);
    return 1;
}
