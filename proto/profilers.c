#include "profilers.h"

#include "base.h"

#include <string.h>

#define TORCH_REMEDY "it keeps CUPTI for the life of the process, so restart the job without it"
#define JAX_REMEDY "call jax.profiler.stop_trace(), and start again"

static const struct profiler profilers[] = {
    {"libToolsInjection64.so", "Nsight Systems", PROFILER_TOOL, "run the job without nsys"},
    {"libcuda-injection.so", "Nsight Compute", PROFILER_TOOL, "run the job without ncu"},
    {"libsanitizer-collection.so", "Compute Sanitizer", PROFILER_TOOL, "run the job without it"},
    {"libtorch_cpu.so", "torch.profiler", PROFILER_KEEPS, TORCH_REMEDY},
    {"libkineto.so", "torch.profiler", PROFILER_KEEPS, TORCH_REMEDY},
    {"xla_cuda_plugin.so", "JAX's profiler", PROFILER_RETURNS, JAX_REMEDY},
    {"libproton.so", "Triton's Proton", PROFILER_RETURNS,
     "call proton.finalize(), and start again"},
    {"libtensorflow_", "TensorFlow's profiler", PROFILER_RETURNS,
     "stop that profiler, and start again"},
};

const struct profiler *profiler_of(const char *path) {
    const char *name = basename(path);
    for (size_t i = 0; i < ARRAY_SIZE(profilers); i++)
        if (strncmp(name, profilers[i].library, strlen(profilers[i].library)) == 0)
            return &profilers[i];
    return NULL;
}
