/* A program that knows CUDA only as libcuda.so.1, opened at run time, as CUDA.jl and Rust-CUDA do.
 *
 *     driver_only dlsym|proc|proc_per_thread
 *
 * The word says how it finds the driver's functions: by their symbols, or by cuGetProcAddress for
 * either default stream. Each input line has it do one round of work, and answer "done". */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORDS (1 << 18)
#define BYTES (WORDS * sizeof(unsigned))
#define THREADS 256
#define LAUNCHES 10

/* A kernel that adds one to each word. */
#define PTX(name)                                                    \
    ".version 7.0\n.target sm_75\n.address_size 64\n"                \
    ".visible .entry " name "(.param .u64 words) {\n"                \
    ".reg .u32 block, size, index, word; .reg .u64 at;\n"            \
    "mov.u32 block, %ctaid.x; mov.u32 size, %ntid.x;\n"              \
    "mov.u32 index, %tid.x; mad.lo.u32 index, block, size, index;\n" \
    "ld.param.u64 at, [words]; cvta.to.global.u64 at, at;\n"         \
    "mad.wide.u32 at, index, 4, at; ld.global.u32 word, [at];\n"     \
    "add.u32 word, word, 1; st.global.u32 [at], word; ret; }\n"

static void *driver;
static __typeof__(cuGetProcAddress) *get_address; /* or NULL */
static cuuint64_t address_flags;

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "driver_only: %s failed\n", what);
        exit(1);
    }
}

static void *find(const char *name, const char *symbol) {
    void *function = NULL;
    if (get_address)
        get_address(name, &function, 12000, address_flags, NULL);
    else
        function = dlsym(driver, symbol);
    require(function != NULL, symbol);
    return function;
}

/* A function is looked up once, so after an attach it is called through a pointer from before.
 * cuda.h's macros turn its name into the symbol of its current version. */
#define QUOTED(symbol) #symbol
#define CU(name, ...)                                           \
    do {                                                        \
        static __typeof__(name) *function_;                     \
        if (!function_)                                         \
            function_ = find(#name, QUOTED(name));              \
        require(function_(__VA_ARGS__) == CUDA_SUCCESS, #name); \
    } while (0)

static CUfunction load(CUmodule *module, const char *ptx, const char *name) {
    CUfunction function;
    CU(cuModuleLoadData, module, ptx);
    CU(cuModuleGetFunction, &function, *module, name);
    return function;
}

static void launch_all(CUfunction early, CUfunction late, CUdeviceptr words, CUstream stream) {
    void *parameters[] = {&words};
    CUlaunchConfig config = {WORDS / THREADS, 1, 1, THREADS, 1, 1, 0, stream};
    for (int n = 0; n < LAUNCHES; n++) {
        CU(cuLaunchKernel, early, WORDS / THREADS, 1, 1, THREADS, 1, 1, 0, stream, parameters,
           NULL);
        CU(cuLaunchKernelEx, &config, late, parameters, NULL);
    }
}

static void do_round(CUfunction early, CUstream stream) {
    static unsigned host[WORDS];
    CUmodule module;
    CUfunction late = load(&module, PTX("late"), "late");
    CUdeviceptr words;
    CUdeviceptr pooled;
    for (unsigned i = 0; i < WORDS; i++)
        host[i] = i;

    CU(cuMemAlloc, &words, BYTES);
    CU(cuMemsetD8, words, 0xff, BYTES);
    CU(cuMemcpyHtoD, words, host, BYTES);
    launch_all(early, late, words, NULL);
    CU(cuStreamSynchronize, NULL);

    CU(cuMemAllocAsync, &pooled, BYTES, stream);
    CU(cuMemsetD32Async, pooled, 7, WORDS, stream);
    CU(cuMemcpyDtoDAsync, pooled, words, BYTES / 2, stream);
    launch_all(early, late, pooled, stream);
    CU(cuMemcpyDtoHAsync, host, pooled, BYTES, stream);
    CU(cuMemFreeAsync, pooled, stream);
    CU(cuStreamSynchronize, stream);
    CU(cuMemFree, words);
    CU(cuModuleUnload, module);

    for (unsigned i = 0; i < WORDS; i++)
        require(host[i] == (i < WORDS / 2 ? i + 4 * LAUNCHES : 7 + 2 * LAUNCHES), "a result");
}

int main(int argc, char **argv) {
    require(argc == 2, "reading the arguments");
    driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    require(driver != NULL, "dlopen");
    if (strcmp(argv[1], "dlsym") != 0)
        get_address = find(NULL, "cuGetProcAddress_v2");
    address_flags = strcmp(argv[1], "proc_per_thread") == 0
                        ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                        : CU_GET_PROC_ADDRESS_LEGACY_STREAM;

    CUcontext context;
    CUmodule module;
    CUstream stream;
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxSetCurrent, context);
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CUfunction early = load(&module, PTX("early"), "early");

    setlinebuf(stdout);
    puts("ready");
    for (char line[16]; fgets(line, sizeof(line), stdin); puts("done"))
        do_round(early, stream);
    puts("all results were right");
    return 0;
}
