// Jobs with one planted fault each, for the tests of advice: faults NAME [mended]
// The table at the end has the names. Every kernel ends by itself.
#include <cuda_runtime.h>
#include <nvtx3/nvtx3.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <future>
#include <random>
#include <thread>
#include <vector>

#define CHECK(call) check(call, #call)

using Range = nvtx3::scoped_range;
using std::chrono::microseconds;

constexpr int STEPS = 40;
constexpr int BLOCKS = 528;
constexpr size_t BATCH_BYTES = 16 << 20;

static cudaStream_t stream;
static char *on_device;
static char *pinned;

static void check(cudaError_t error, const char *what) {
    if (error) {
        fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(error));
        exit(1);
    }
}

__device__ static void compute(char *data, int rounds) {
    unsigned *place = reinterpret_cast<unsigned *>(data) + blockIdx.x * blockDim.x + threadIdx.x;
    unsigned value = *place;
    for (int i = 0; i < rounds; i++)
        value = (value ^ (value >> 13)) * 2654435761U + i;
    *place = value;
}

__global__ void multiply(char *data, int rounds) {
    compute(data, rounds);
}

__global__ void attend(char *data, int rounds) {
    compute(data, rounds);
}

__global__ void normalise(char *data, int rounds) {
    compute(data, rounds);
}

// `us` is roughly what a full grid takes on an H100.
static void launch(void (*kernel)(char *, int), int us, int blocks = BLOCKS) {
    kernel<<<blocks, 256, 0, stream>>>(on_device, us * 50);
}

static void layers(int count, int us) {
    for (int i = 0; i < count; i++) {
        launch(multiply, us);
        launch(attend, us);
    }
}

static cudaGraphExec_t capture(const std::function<void()> &work) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&ready, graph));
    return ready;
}

static void busy_on_host(microseconds duration) {
    for (auto end = std::chrono::steady_clock::now() + duration;
         std::chrono::steady_clock::now() < end;)
        continue;
}

// Each step has `body`, in a range of that name, then an ordinary model, and then a wait.
static void train(const char *name, const std::function<void()> &body) {
    for (int step = 0; step < STEPS; step++) {
        Range whole("step");
        {
            Range part(name);
            body();
        }
        Range model("model");
        layers(4, 250);
        CHECK(cudaStreamSynchronize(stream));
    }
}

static void launch_bound(bool mended) {
    auto small_kernels = [] {
        for (int i = 0; i < 200; i++) {
            // What a framework spends on each operation.
            busy_on_host(microseconds(10));
            launch(normalise, 1);
        }
    };
    cudaGraphExec_t graph = mended ? capture(small_kernels) : nullptr;
    train("elementwise", [&] {
        if (mended)
            CHECK(cudaGraphLaunch(graph, stream));
        else
            small_kernels();
    });
}

static void starved(bool mended) {
    auto prepare = [] { busy_on_host(microseconds(1500)); };
    std::future<void> next;
    train("prepare", [&] {
        if (next.valid())
            next.get();
        if (mended)
            next = std::async(std::launch::async, prepare);
        else
            prepare();
    });
}

static void sync_in_loop(bool mended) {
    train("solve", [&] {
        for (int i = 0; i < 50; i++) {
            launch(normalise, 30);
            if (mended && i < 49)
                continue;
            CHECK(cudaMemcpyAsync(pinned, on_device, 4, cudaMemcpyDeviceToHost, stream));
            CHECK(cudaStreamSynchronize(stream));
            busy_on_host(microseconds(15));
        }
    });
}

static void pageable(bool mended) {
    std::vector<char> batch(BATCH_BYTES, 1);
    train("upload", [&] {
        CHECK(cudaMemcpyAsync(on_device, mended ? pinned : batch.data(), BATCH_BYTES,
                              cudaMemcpyHostToDevice, stream));
    });
}

static void blocking_copy(bool mended) {
    cudaStream_t copier;
    CHECK(cudaStreamCreateWithFlags(&copier, cudaStreamNonBlocking));
    train("upload", [&] {
        char *spare = on_device + BATCH_BYTES;
        CHECK(mended ? cudaMemcpyAsync(spare, pinned, 3 * BATCH_BYTES, cudaMemcpyDefault, copier)
                     : cudaMemcpy(spare, pinned, 3 * BATCH_BYTES, cudaMemcpyDefault));
    });
}

static void blocking_memset(bool mended) {
    train("clear", [&] {
        CHECK(mended ? cudaMemsetAsync(on_device, 0, 3 * BATCH_BYTES, stream)
                     : cudaMemset(pinned, 0, 3 * BATCH_BYTES));
    });
}

static void churn(bool mended) {
    void *scratch = nullptr;
    train("workspace", [&] {
        for (int i = 0; i < 3; i++) {
            if (!scratch)
                CHECK(cudaMalloc(&scratch, 256 << 20));
            launch(normalise, 100);
            if (mended)
                continue;
            CHECK(cudaFree(scratch));
            scratch = nullptr;
        }
    });
}

static void small_grid(bool mended) {
    train("reduce", [&] { launch(normalise, mended ? 40 : 40 * BLOCKS / 4, mended ? BLOCKS : 4); });
}

// It has no ranges. Its fault is to send each token's table of blocks one entry at a time.
static void server(bool mended) {
    cudaGraphExec_t decode = capture([] { layers(8, 60); });
    std::mt19937 random(1);
    for (int request = 0; request < 12; request++) {
        std::this_thread::sleep_for(microseconds(5000 + random() % 60000));
        layers(8, 200 + random() % 400);
        for (int tokens = 4 + random() % 12; tokens > 0; tokens--) {
            int copies = mended ? 1 : 128;
            size_t bytes = 8192 / copies;
            for (int i = 0; i < copies; i++)
                CHECK(cudaMemcpyAsync(on_device + i * bytes, pinned + i * bytes, bytes,
                                      cudaMemcpyHostToDevice, stream));
            CHECK(cudaGraphLaunch(decode, stream));
            CHECK(cudaMemcpyAsync(pinned, on_device, 4, cudaMemcpyDeviceToHost, stream));
            CHECK(cudaStreamSynchronize(stream));
        }
    }
}

static const struct {
    const char *name;
    void (*run)(bool mended);
} jobs[] = {
    {"launch_bound", launch_bound},
    {"starved", starved},
    {"sync_in_loop", sync_in_loop},
    {"pageable", pageable},
    {"blocking_copy", blocking_copy},
    {"blocking_memset", blocking_memset},
    {"churn", churn},
    {"small_grid", small_grid},
    {"server", server},
};

int main(int argc, char **argv) {
    for (const auto &job : jobs) {
        if (argc < 2 || strcmp(argv[1], job.name) != 0)
            continue;
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaMalloc(&on_device, 4 * BATCH_BYTES));
        CHECK(cudaMallocHost(&pinned, 4 * BATCH_BYTES));
        job.run(argc > 2);
        CHECK(cudaDeviceSynchronize());
        return 0;
    }
    fputs("Usage: faults NAME [mended]\n", stderr);
    return 2;
}
