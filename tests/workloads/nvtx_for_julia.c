/* NVTX 3 as a shared library, which is how NVTX.jl and other bindings have it. It also has hooks
 * for Julia's collector, in which no Julia code may run. */
#define NVTX_EXPORT_API
#include <nvtx3/nvToolsExt.h>

void before_collection(int full);
void after_collection(int full);
long run(void);

void before_collection(int full) {
    nvtxRangePushA("GC");
}

void after_collection(int full) {
    nvtxRangePop();
}

/* For the puppet's `call`. */
long run(void) {
    before_collection(0);
    after_collection(0);
    return 0;
}
