/* The demo's workload: a few steps of made-up training, marked with gpud.h.
 *
 * It loads the CUDA driver itself and brings its kernels as PTX, so it builds with no CUDA
 * compiler, and on a machine with no GPU it does the same arithmetic on the CPU. */
#include <cuda.h>
#include <dlfcn.h>
#include <gpud.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define VALUES (1 << 20)
#define STEPS 20

/* Each repeats value = value * 0.5 + 1 on every value, `rounds` times. */
#define KERNEL(name)                                                                  \
    ".visible .entry " name "(.param .u64 values, .param .u32 rounds) {\n"            \
    "  .reg .u32 n, i, size, lane; .reg .u64 at; .reg .f32 value; .reg .pred more;\n" \
    "  ld.param.u64 at, [values]; ld.param.u32 n, [rounds];\n"                        \
    "  mov.u32 i, %ctaid.x; mov.u32 size, %ntid.x; mov.u32 lane, %tid.x;\n"           \
    "  mad.lo.u32 i, i, size, lane; mad.wide.u32 at, i, 4, at; ld.f32 value, [at];\n" \
    "again: fma.rn.f32 value, value, 0f3F000000, 0f3F800000;\n"                       \
    "  sub.u32 n, n, 1; setp.ne.u32 more, n, 0; @more bra again;\n"                   \
    "  st.f32 [at], value; ret;\n"                                                    \
    "}\n"

static const char ptx[] = ".version 7.0\n.target sm_60\n.address_size 64\n" KERNEL("predict")
    KERNEL("differentiate") KERNEL("descend");

static float values[VALUES];
static void *driver;
static CUmodule module;
static CUdeviceptr device_values;

/* Two steps, so that a name that cuda.h redefines to its current version is looked up as that. */
#define QUOTED(name) #name
#define CUDA(name) ((__typeof__(name) *)dlsym(driver, QUOTED(name)))

static void check(CUresult result) {
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "sample: a CUDA call failed with %d\n", result);
        exit(EXIT_FAILURE);
    }
}

static bool find_gpu(void) {
    CUcontext context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || CUDA(cuInit)(0) != CUDA_SUCCESS ||
        CUDA(cuDevicePrimaryCtxRetain)(&context, 0) != CUDA_SUCCESS)
        return false;
    check(CUDA(cuCtxSetCurrent)(context));
    check(CUDA(cuModuleLoadData)(&module, ptx));
    check(CUDA(cuMemAlloc)(&device_values, sizeof(values)));
    return true;
}

static void phase(const char *range, const char *kernel, unsigned rounds) {
    gpud_range_push(range);
    if (module) {
        CUfunction function;
        unsigned many = rounds * 1000;
        check(CUDA(cuModuleGetFunction)(&function, module, kernel));
        check(CUDA(cuLaunchKernel)(function, VALUES / 256, 1, 1, 256, 1, 1, 0, NULL,
                                   (void *[]){&device_values, &many}, NULL));
    } else {
        for (unsigned round = 0; round < rounds; round++)
            for (size_t i = 0; i < VALUES; i++)
                values[i] = values[i] * 0.5F + 1;
    }
    gpud_range_pop();
}

int main(void) {
    bool gpu = find_gpu();
    for (int step = 0; step < STEPS; step++) {
        gpud_range_push("step");
        gpud_range_push("load");
        for (size_t i = 0; i < VALUES; i++)
            values[i] = (float)step;
        if (gpu)
            check(CUDA(cuMemcpyHtoD)(device_values, values, sizeof(values)));
        gpud_range_pop();

        phase("forward", "predict", 4);
        phase("backward", "differentiate", 8);
        phase("optimizer", "descend", 1);
        if (gpu)
            check(CUDA(cuMemcpyDtoH)(values, device_values, sizeof(values[0])));
        gpud_counter("result", values[0]);
        gpud_range_pop();
    }
    printf("sample: %d steps on the %s\n", STEPS, gpu ? "GPU" : "CPU, since there is no GPU here");
    return EXIT_SUCCESS;
}
