/* A library with its own copy of NVTX. It is built without symbols. */
#include <nvtx3/nvToolsExt.h>

long run(void);

long run(void) {
    nvtxRangePushA("in the library");
    nvtxRangePop();
    return 0;
}
