/* Another profiler. The tests copy it to the names that real ones have, and as NVTX's tool too. */
#define NVTX_NO_IMPL
#include <cupti.h>
#include <nvtx3/nvToolsExt.h>

long run(void);
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static long pushes;

static void on_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *call) {
}

static int on_push(const char *name) {
    return (int)++pushes;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, NULL);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)on_push;
    return 1;
}

/* As NVTX's tool it returns how many ranges it has had, and otherwise it tries to subscribe. */
long run(void) {
    CUpti_SubscriberHandle handle;
    return pushes ? pushes : (long)cuptiSubscribe(&handle, on_call, NULL);
}
