// Launches each kind of kernel that nvcc writes a different stub for. A comment names its kernel.
#include <cstdio>

__global__ void plain(float *data) {
    data[threadIdx.x] = 1;
}

namespace model {
template <typename T> __global__ void templated(T *data) {
    data[threadIdx.x] += 1;
}

static __global__ void hidden(float *data) {
    data[threadIdx.x] *= 2;
}

__attribute__((noinline)) int forward(float *data) {
    templated<<<1, 32>>>(data); // templated
    hidden<<<1, 32>>>(data);    // hidden
    return cudaGetLastError();
}
} // namespace model

int main() {
    float *data;
    cudaMalloc(&data, 32 * sizeof(float));
    plain<<<1, 32>>>(data); // plain
    return model::forward(data) || cudaDeviceSynchronize();
}
