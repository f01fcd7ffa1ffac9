// Real CUDA programs for tests/gpu. Each checks its own results, and every kernel ends by itself.
//
//   cuda_workload mixed            streams, threads, copies and graphs, the same every time
//   cuda_workload graphs           one graph, launched in each of the ways there are
//   cuda_workload bounded          work before, between and after the profiler calls
//   cuda_workload replay THREADS [capture]
//                                  replays graphs until its input closes; each input line has it
//                                  run one marker kernel, and say so when that has ended
//   cuda_workload launches         launches empty kernels until its input closes; it answers
//   "speed"
//                                  and "gap" as frameworks.py does, for a launch
//   cuda_workload handshake        kernels that wait for the host, until its input closes; it
//                                  synchronises only after an input line
//   cuda_workload hang             takes steps until its input closes; a line with a number has it
//                                  hang in a kernel for that many seconds, and "fault" crashes it
//   cuda_workload busy N           keeps the GPU busy until its input closes, with N kernels of
//                                  1 ms between synchronisations
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExtCudaRt.h>
#include <nvtx3/nvtx3.hpp>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <poll.h>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

extern "C" CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream);
extern "C" cudaError_t cudaGraphLaunch_ptsz(cudaGraphExec_t graph, cudaStream_t stream);

#define CHECK(call) check(static_cast<int>(call), #call)

constexpr int ELEMENTS = 1 << 22;
constexpr int GRAPH_KERNELS = 8;

static void check(int error, const char *what) {
    if (error) {
        fprintf(stderr, "%s failed with %d\n", what, error);
        _exit(1);
    }
}

__device__ static long long device_ns() {
    long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

namespace workload {
template <int ROUNDS> __global__ void scramble(unsigned *values) {
    unsigned value = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < ROUNDS; i++)
        value = (value ^ (value >> 13)) * 2654435761U + i;
    values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
} // namespace workload

__global__ void count_up(unsigned long long *counter, int busy_ns) {
    for (long long start = device_ns(); device_ns() - start < busy_ns;)
        continue;
    atomicAdd(counter, 1);
}

__global__ void marker() {
}

__global__ void spin_to_deadline(long long busy_ns) {
    for (long long start = device_ns(); device_ns() - start < busy_ns;)
        continue;
}

__global__ void wait_for_host(volatile int *flags) {
    long long start = device_ns();
    while (!flags[0] && device_ns() - start < 2000000000LL)
        continue;
    flags[1] = flags[0];
}

struct Counter {
    cudaStream_t stream;
    unsigned long long *value;

    Counter() {
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaMalloc(&value, sizeof(*value)));
        CHECK(cudaMemsetAsync(value, 0, sizeof(*value), stream));
    }

    cudaGraphExec_t capture(int busy_ns) {
        cudaGraph_t graph;
        cudaGraphExec_t exec;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        for (int i = 0; i < GRAPH_KERNELS; i++)
            count_up<<<1, 1, 0, stream>>>(value, busy_ns);
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&exec, graph));
        CHECK(cudaGraphDestroy(graph));
        return exec;
    }

    void expect(unsigned long long expected) {
        unsigned long long found;
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaMemcpyAsync(&found, value, sizeof(found), cudaMemcpyDeviceToHost, stream));
        CHECK(cudaStreamSynchronize(stream));
        check(found != expected, "the count");
    }
};

static void copy_every_way(unsigned *device, unsigned *pinned, cudaStream_t stream) {
    std::vector<unsigned> pageable(ELEMENTS / 4, 1);
    CHECK(cudaMemcpyAsync(device, pinned, ELEMENTS * 4, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(device, pageable.data(), ELEMENTS, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(device, device + 4096, 4096, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaMemcpy2DAsync(pinned, 256, device, 512, 128, 32, cudaMemcpyDeviceToHost, stream));
    cudaMemcpy3DParms box = {};
    box.srcPtr = make_cudaPitchedPtr(device, 512, 512, 16);
    box.dstPtr = make_cudaPitchedPtr(pinned, 256, 256, 8);
    box.extent = make_cudaExtent(64, 8, 4);
    box.kind = cudaMemcpyDeviceToHost;
    CHECK(cudaMemcpy3DAsync(&box, stream));
    CHECK(cudaMemsetAsync(device, 7, 1024, stream));
}

// The threads take turns: kernels that overlapped would not take the same time in every run.
static void mixed_thread(int index, std::atomic<int> *turn, int threads) {
    while (*turn % threads != index)
        std::this_thread::yield();
    nvtx3::scoped_range whole{"worker"};
    Counter counter;
    nvtxNameCudaStreamA(counter.stream, ("stream " + std::to_string(index)).c_str());
    cudaGraphExec_t graph = counter.capture(20000);
    unsigned *device;
    unsigned *pinned;
    CHECK(cudaMalloc(&device, ELEMENTS * 4));
    CHECK(cudaMallocHost(&pinned, ELEMENTS * 4));
    for (int round = 1; round <= 25; round++) {
        while (*turn % threads != index)
            std::this_thread::yield();
        nvtxRangePushA("copies");
        copy_every_way(device, pinned, counter.stream);
        nvtxRangePop();
        nvtxRangePushA("compute");
        workload::scramble<256><<<ELEMENTS / 256, 256, 0, counter.stream>>>(device);
        workload::scramble<1024><<<ELEMENTS / 128, 128, 0, counter.stream>>>(device);
        nvtxRangePop();
        nvtxRangePushA("graph");
        CHECK(cudaGraphLaunch(graph, counter.stream));
        nvtxRangePop();
        counter.expect(round * GRAPH_KERNELS);
        ++*turn;
    }
    CHECK(cudaFree(device));
}

static void mixed() {
    std::atomic<int> turn{0};
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back(mixed_thread, i, &turn, 4);
    for (auto &thread : threads)
        thread.join();
}

// A capture that forks to a second stream and joins again, with both streams named.
static void capture_across_streams() {
    Counter main;
    Counter side;
    cudaEvent_t event;
    cudaGraph_t graph;
    nvtxNameCudaStreamA(main.stream, "main");
    nvtxNameCudaStreamA(side.stream, "side");
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaStreamBeginCapture(main.stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaEventRecord(event, main.stream));
    CHECK(cudaStreamWaitEvent(side.stream, event));
    count_up<<<1, 1, 0, side.stream>>>(side.value, 0);
    CHECK(cudaEventRecord(event, side.stream));
    CHECK(cudaStreamWaitEvent(main.stream, event));
    CHECK(cudaStreamEndCapture(main.stream, &graph));
}

static void graphs() {
    capture_across_streams();
    Counter counter;
    cudaGraphExec_t graph = counter.capture(1000);
    CHECK(cudaDeviceSynchronize());
    nvtxRangePushA("runtime");
    CHECK(cudaGraphLaunch(graph, counter.stream));
    nvtxRangePop();
    nvtxRangePushA("driver");
    CHECK(cuGraphLaunch(graph, counter.stream));
    nvtxRangePop();
    nvtxRangePushA("runtime per thread");
    CHECK(cudaGraphLaunch_ptsz(graph, nullptr));
    nvtxRangePop();
    nvtxRangePushA("driver per thread");
    CHECK(cuGraphLaunch_ptsz(graph, nullptr));
    nvtxRangePop();
    CHECK(cudaDeviceSynchronize());
    counter.expect(4 * GRAPH_KERNELS);
    CHECK(cudaDeviceReset());
    marker<<<1, 1>>>();
}

static void bounded() {
    Counter counter;
    for (int i = 0; i < 10; i++) {
        if (i == 3 || i == 7)
            CHECK(cudaProfilerStart());
        nvtxRangePushA(std::to_string(i).c_str());
        count_up<<<1, 1, 0, counter.stream>>>(counter.value, 1000000);
        nvtxRangePop();
        if (i == 4 || i == 7)
            CHECK(cudaProfilerStop());
    }
    counter.expect(10);
}

static std::atomic<bool> input_closed;
static std::atomic<int> markers_wanted;

static void follow_input() {
    puts("ready");
    for (char line[64]; fgets(line, sizeof(line), stdin);)
        markers_wanted++;
    input_closed = true;
}

static void replay_thread(bool capture_afresh, std::atomic<int> *ready) {
    Counter counter;
    cudaGraphExec_t graph = counter.capture(50000);
    marker<<<1, 1, 0, counter.stream>>>();
    counter.expect(0);
    bool takes_markers = ++*ready == 1;
    for (unsigned long long launches = 4; !input_closed; launches += 4) {
        if (capture_afresh && launches % 32 == 0) {
            CHECK(cudaGraphExecDestroy(graph));
            graph = counter.capture(50000);
        }
        bool marking = takes_markers && markers_wanted > 0;
        if (marking)
            marker<<<1, 1, 0, counter.stream>>>();
        nvtxRangePushA("replay");
        for (int i = 0; i < 4; i++)
            CHECK(cudaGraphLaunch(graph, counter.stream));
        nvtxRangePop();
        counter.expect(launches * GRAPH_KERNELS);
        if (marking) {
            markers_wanted--;
            puts("marked");
        }
    }
}

static void replay(int count, bool capture_afresh) {
    std::atomic<int> ready{0};
    std::vector<std::thread> threads;
    for (int i = 0; i < count; i++)
        threads.emplace_back(replay_thread, capture_afresh, &ready);
    while (ready < count)
        std::this_thread::yield();
    follow_input();
    for (auto &thread : threads)
        thread.join();
}

using Clock = std::chrono::steady_clock;

static double microseconds_since(Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

static double time_a_launch(int count) {
    Clock::time_point start = Clock::now();
    nvtxRangePushA("step");
    for (int i = 0; i < count; i++)
        marker<<<1, 1>>>();
    nvtxRangePop();
    CHECK(cudaDeviceSynchronize());
    return microseconds_since(start) / count;
}

static void launches() {
    time_a_launch(1000);
    puts("ready");
    double longest_us = 0;
    for (char line[64];;) {
        Clock::time_point start = Clock::now();
        time_a_launch(10);
        pollfd input = {STDIN_FILENO, POLLIN};
        bool asked = poll(&input, 1, 0);
        longest_us = std::max(longest_us, microseconds_since(start));
        if (!asked)
            continue;
        if (!fgets(line, sizeof(line), stdin))
            return;
        printf("%f\n", line[0] == 's' ? time_a_launch(2000) : longest_us / 1000);
        longest_us = 0;
    }
}

// Finalizing CUPTI inside one of these launches would wait for a kernel that waits for us.
static void handshake() {
    int *flags;
    CHECK(cudaMallocHost(&flags, 2 * sizeof(int)));
    std::thread input(follow_input);
    volatile int *shared = flags;
    while (!input_closed) {
        shared[0] = 0;
        wait_for_host<<<1, 1>>>(flags);
        shared[0] = 1;
        if (markers_wanted > 0)
            CHECK(cudaDeviceSynchronize());
        while (cudaStreamQuery(nullptr) == cudaErrorNotReady)
            continue;
        check(shared[1] != 1, "the handshake");
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    input.join();
}

static void hang_for(Counter &counter, int seconds) {
    nvtx3::scoped_range exchange{"exchange"};
    spin_to_deadline<<<1, 1, 0, counter.stream>>>(seconds * 1000000000LL);
    marker<<<1, 1, 0, counter.stream>>>();
    puts("hanging");
    CHECK(cudaStreamSynchronize(counter.stream));
    puts("woke");
}

static void hang() {
    Counter counter;
    spin_to_deadline<<<1, 1, 0, counter.stream>>>(0);
    marker<<<1, 1, 0, counter.stream>>>();
    counter.expect(0);
    puts("ready");
    for (unsigned long long steps = 1;; steps++) {
        nvtx3::scoped_range step{"step"};
        count_up<<<1, 1, 0, counter.stream>>>(counter.value, 1000000);
        char line[64];
        pollfd input = {STDIN_FILENO, POLLIN};
        if (poll(&input, 1, 0)) {
            if (!fgets(line, sizeof(line), stdin))
                return;
            if (line[0] == 'f')
                count_up<<<1, 1, 0, counter.stream>>>(nullptr, 0);
            else
                hang_for(counter, atoi(line));
        }
        counter.expect(steps);
    }
}

static void busy(int kernels) {
    puts("ready");
    for (pollfd input = {STDIN_FILENO, POLLIN}; !poll(&input, 1, 0);) {
        for (int i = 0; i < kernels; i++)
            spin_to_deadline<<<1, 1>>>(1000000);
        CHECK(cudaDeviceSynchronize());
    }
}

int main(int argc, char **argv) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "mixed")
        mixed();
    else if (mode == "graphs")
        graphs();
    else if (mode == "bounded")
        bounded();
    else if (mode == "replay" && argc > 2)
        replay(atoi(argv[2]), argc > 3);
    else if (mode == "launches")
        launches();
    else if (mode == "handshake")
        handshake();
    else if (mode == "hang")
        hang();
    else if (mode == "busy" && argc > 2)
        busy(atoi(argv[2]));
    else
        return 2;
    puts("all results were right");
    return 0;
}
