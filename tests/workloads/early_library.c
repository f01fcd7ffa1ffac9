/* A library with its own copy of NVTX, which it uses from its constructor, on several threads. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#define THREADS 8
#define RANGES 100

static void *work(void *unused) {
    for (int i = 0; i < RANGES; i++) {
        nvtxRangePushA(LIBRARY_NAME);
        nvtxRangePop();
    }
    return NULL;
}

__attribute__((constructor)) static void before_main(void) {
    /* First here: the loader may hold its lock, which a thread's first NVTX call would need. */
    nvtxMarkA(LIBRARY_NAME);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}
