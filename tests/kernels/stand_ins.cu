// Kernels whose time turns on data, and some whose time does not.
#include <assert.h>
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define GID (blockIdx.x * blockDim.x + threadIdx.x)

template <int STEPS> __device__ float work(float v) {
#pragma unroll
    for (int k = 0; k < STEPS; k++) v = __expf(v) - 2;
    return v;
}

__device__ float spin(float v, int trips) {
#pragma unroll 1
    for (int k = 0; k < trips; k++) v = v * v + 1;
    return v;
}

KERNEL if_negative(float* x) {
    float v = x[GID];
    if (v >= 0) return;
    x[GID] = work<100>(v);
}
KERNEL if_negative_half(const __half* x, float* y) {
    if (__hlt(x[GID], __float2half(0))) y[GID] = spin(y[GID], 300);
}
KERNEL if_negative_pair(const __half2* x, float* y) {
    float2 pair = __half22float2(x[GID]);
    if (pair.x < 0 && pair.y < 0) y[GID] = spin(y[GID], 300);
}
KERNEL if_large(const float* x, float* y) { if (x[GID] > 1000) y[GID] = spin(y[GID], 300); }
KERNEL unless_large(const double* x, float* y) { if (x[GID] < 50) y[GID] = spin(y[GID], 300); }
KERNEL if_code(const int* x, float* y) { if (x[GID] == 4242) y[GID] = spin(y[GID], 300); }
KERNEL if_bit(const unsigned* x, float* y) { if (x[GID] & 1 << 20) y[GID] = spin(y[GID], 300); }
KERNEL if_block(const bool* x, float* y) {
    if (!x[blockIdx.x]) return;
    y[GID] = spin(y[GID], 300);
}
KERNEL if_inside(const float* x, float* y, int n) {
    if ((GID < n) & (x[GID] > 5) & (x[GID] < 7)) y[GID] = spin(y[GID], 300);
}
KERNEL if_any(const float* x, float* y) {
    if (__any_sync(~0u, x[GID] > 5)) y[GID] = spin(y[GID], 300);
}
KERNEL if_any_in_block(const float* x, float* y) {
    if (__syncthreads_or(x[GID] > 5)) y[GID] = spin(y[GID], 300);
}
KERNEL if_flagged(const float* x, float* y) {
    __shared__ int found;
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    if (x[GID] > 5) found = 1;
    __syncthreads();
    if (found) y[GID] = spin(y[GID], 300);
}
KERNEL either(const float* x, float* y, int first, int second) {
    y[GID] = x[GID] > 5 ? spin(y[GID], first) : 2 * spin(y[GID] + 1, second);
}
KERNEL either_block(const float* x, float* y, int first, int second) {
    y[GID] = x[blockIdx.x] > 5 ? spin(y[GID], first) : 2 * spin(y[GID] + 1, second);
}
KERNEL by_kind(const int* x, float* y) {
    switch (x[blockIdx.x]) {
        case 1000: y[GID] = work<2>(y[GID]); break;
        case 1001: y[GID] = work<3>(y[GID] + 1); break;
        case 1002: y[GID] = spin(y[GID], 300); break;
        case 1003: y[GID] = work<4>(y[GID] + 2); break;
        case 1004: y[GID] = work<5>(y[GID] + 3); break;
    }
}

struct Cells { float* y; const float* heat; };
KERNEL in_struct(Cells cells) {
    if (cells.heat[GID] > 5) cells.y[GID] = spin(cells.y[GID], 300);
}
__device__ float levels[1024];
KERNEL in_array(float* y) { if (levels[blockIdx.x] > 5) y[GID] = spin(y[GID], 300); }
__device__ int mode, steps;
KERNEL in_scalar(float* y) { if (mode) y[GID] = spin(y[GID], 300); }
KERNEL in_trips(float* y) { y[GID] = spin(y[GID], steps); }
KERNEL needs_more(const float* x, const int* index, float* y) {
    if (x[GID] > 5) y[GID] = y[index[GID]];
}

// Negative data is an error for these.
__constant__ float curve[16] = {1, 2, 3};
KERNEL look_up(const float* x, float* y) { y[GID] = curve[int(x[GID] * 16)]; }
KERNEL lists_negatives(const float* x, float* y, int* count) {
    if (x[GID] < 0) y[atomicAdd(count, 1)] = x[GID];
}
KERNEL asserts(const float* x, float* y) {
    assert(x[GID] >= 0);
    y[GID] = x[GID];
}
KERNEL asserts_then_picks(const float* x, float* y) {
    assert(x[GID] >= 0);
    if (x[GID] > 5) y[GID] = spin(y[GID], 300);
}

KERNEL clamp(float* x) { x[GID] = x[GID] < 0 ? 0 : x[GID]; }
KERNEL waves(float* x) { x[GID] = sinf(x[GID]) + logf(x[GID]) + sqrtf(x[GID]); }
KERNEL keeps_alive(const float* x, float* y) {
    if (x[GID] + x[GID + 1] == 1234.5f) y[GID] = 1;
}
KERNEL long_either_way(const float* x, float* y) {
    y[GID] = work<200>(y[GID]);
    if (x[GID] > 5) y[GID + 1] = 0;
}
