// Launches empty kernels, as tests/bench/device.py asks. It says "ready", and then answers lines:
//
//   launch COUNT   with the microseconds that each of so many launches took
//   flood SECONDS  with how many kernels it ran in that time, by replaying a graph of 1,000
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

constexpr int GRAPH_KERNELS = 1000;

using Clock = std::chrono::steady_clock;

__global__ void empty() {
}

static void check(cudaError_t error) {
    if (error) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(1);
    }
}

static double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

static double time_launches(cudaStream_t stream, int count) {
    Clock::time_point start = Clock::now();
    for (int i = 0; i < count; i++)
        empty<<<1, 1, 0, stream>>>();
    check(cudaStreamSynchronize(stream));
    return seconds_since(start) * 1e6 / count;
}

static cudaGraphExec_t make_graph(cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < GRAPH_KERNELS; i++)
        empty<<<1, 1, 0, stream>>>();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&exec, graph));
    return exec;
}

// It synchronises only at the end, so the queue is always as full as the driver allows.
static double flood(cudaStream_t stream, int seconds) {
    static cudaGraphExec_t graph = make_graph(stream);
    double kernels = 0;
    for (Clock::time_point start = Clock::now(); seconds_since(start) < seconds;
         kernels += GRAPH_KERNELS)
        check(cudaGraphLaunch(graph, stream));
    check(cudaStreamSynchronize(stream));
    return kernels;
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    puts("ready");
    char verb[16];
    for (int amount; scanf("%15s %d", verb, &amount) == 2;) {
        // The job has been idle, and its first launches are slow.
        if (verb[0] == 'l')
            time_launches(stream, amount / 20);
        printf("%f\n", verb[0] == 'l' ? time_launches(stream, amount) : flood(stream, amount));
    }
    return 0;
}
