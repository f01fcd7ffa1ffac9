// Prints one real CUPTI activity record of each sort, as the test doubles play them back:
//   capture_records > tests/data/h100-records.txt
// Each line is a label and the record's bytes in hex. Pointers in records mean nothing outside
// this process, so the doubles replace them, along with times and ids.
#include <cuda_runtime.h>
#include <cupti.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>

static std::set<std::string> printed;

__global__ void increment(int *value) {
    atomicAdd(value, 1);
}

static void print_once(const char *label, const void *record, size_t size) {
    if (!printed.insert(label).second)
        return;
    printf("%s ", label);
    for (size_t i = 0; i < size; i++)
        printf("%02x", static_cast<const unsigned char *>(record)[i]);
    printf("\n");
}

static void print_record(const CUpti_Activity *record) {
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
        auto kernel = reinterpret_cast<const CUpti_ActivityKernel10 *>(record);
        print_once(kernel->graphId ? "graph_kernel" : "kernel", kernel, sizeof(*kernel));
        break;
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        print_once("memcpy", record, sizeof(CUpti_ActivityMemcpy6));
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        print_once("memset", record, sizeof(CUpti_ActivityMemset4));
        break;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        print_once("memory", record, sizeof(CUpti_ActivityMemory4));
        break;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        print_once("sync", record, sizeof(CUpti_ActivitySynchronization2));
        break;
    default:
        break;
    }
}

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
    *size = 1 << 20;
    *buffer = static_cast<uint8_t *>(calloc(1, *size));
    *max_records = 0;
}

static void on_complete(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid) {
    CUpti_Activity *record = nullptr;
    while (cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS)
        print_record(record);
    free(buffer);
}

int main() {
    cuptiActivityRegisterCallbacks(on_request, on_complete);
    for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                      CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMORY2,
                      CUPTI_ACTIVITY_KIND_SYNCHRONIZATION})
        cuptiActivityEnable(kind);

    int host[256] = {};
    int *device;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaMalloc(&device, sizeof(host));
    cudaStreamCreate(&stream);
    cudaMemcpy(device, host, sizeof(host), cudaMemcpyHostToDevice);
    cudaMemsetAsync(device, 0, sizeof(host), stream);
    increment<<<2, 64, 0, stream>>>(device);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    increment<<<2, 64, 0, stream>>>(device);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&exec, graph);
    cudaGraphLaunch(exec, stream);
    if (cudaStreamSynchronize(stream) != cudaSuccess)
        return 1;
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return 0;
}
