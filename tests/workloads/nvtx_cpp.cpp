// Uses NVIDIA's nvtx3.hpp, for tests/languages. It runs on the stand-in for the driver.
#include <cuda.h>
#include <nvtx3/nvtx3.hpp>

#include <cstdio>
#include <thread>

struct trainer {
    static constexpr const char *name = "trainer";
};

struct compute {
    static constexpr const char *name = "compute";
    static constexpr uint32_t id = 3;
};

static void launch(const char *name) {
    int64_t duration_ns = 1000;
    void *parameters[] = {&duration_ns};
    CUfunction function;
    cuModuleGetFunction(&function, nullptr, name);
    cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr);
}

// The macro registers the function's name at the first call.
static void decorated() {
    NVTX3_FUNC_RANGE();
    launch("in_decorated");
}

static void do_round() {
    {
        auto &category = nvtx3::named_category_in<trainer>::get<compute>();
        nvtx3::scoped_range_in<trainer> step{"step", category, nvtx3::payload{7}};
        decorated();
        nvtx3::scoped_range pushed{L"pushed ü", nvtx3::payload{0.5}};
        launch("in_pushed");
    }
    nvtx3::mark("checkpoint");
    std::thread([](nvtx3::unique_range) {}, nvtx3::unique_range{"request"}).join();
    cuCtxSynchronize();
}

int main() {
    cuInit(0);
    setlinebuf(stdout);
    puts("ready");
    for (char line[16]; fgets(line, sizeof(line), stdin); puts("done"))
        do_round();
}
