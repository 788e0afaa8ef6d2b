// Blocks that wait for each other. In each step one block works, so the steps run in series.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
#define KERNEL extern "C" __global__ void
#define GID (blockIdx.x * blockDim.x + threadIdx.x)

__device__ float busy(float v, int work) {
    for (int k = 0; k < work; k++) v = v * v + 1;
    return v;
}

KERNEL alone(float* x, int work) { x[GID] = busy(x[GID], work); }

KERNEL grid_sync(float* x, int work, int steps) {
    float v = x[GID];
    for (int step = 0; step < steps; step++) {
        if (blockIdx.x == step % gridDim.x) v = busy(v, work);
        cg::this_grid().sync();
    }
    x[GID] = v;
}

KERNEL own_barrier(float* x, unsigned* arrived, int work, int steps) {
    float v = x[GID];
    for (int step = 0; step < steps; step++) {
        if (blockIdx.x == step % gridDim.x) v = busy(v, work);
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(arrived, 1);
            while (*(volatile unsigned*)arrived < (step + 1) * gridDim.x) __nanosleep(20);
        }
        __syncthreads();
    }
    x[GID] = v;
}

KERNEL chain(float* x, volatile int* done, int work) {
    if (threadIdx.x == 0 && blockIdx.x > 0)
        while (done[blockIdx.x - 1] == 0) {}
    __syncthreads();
    x[GID] = busy(x[GID], work);
    __syncthreads();
    if (threadIdx.x == 0) done[blockIdx.x] = 1;
}

// Only the first block works before it signals. All others then work at once.
KERNEL broadcast(float* x, volatile int* ready, int work) {
    if (blockIdx.x == 0) {
        x[GID] = busy(x[GID], work);
        *ready = 1;
    }
    __syncthreads();
    while (*ready == 0) {}
    if (blockIdx.x > 0) x[GID] = busy(x[GID], work);
}

KERNEL locked(float* x, int* lock, int work) {
    if (threadIdx.x == 0)
        while (atomicCAS(lock, 0, 1) != 0) {}
    __syncthreads();
    x[threadIdx.x] = busy(x[threadIdx.x], work);
    __syncthreads();
    if (threadIdx.x == 0) atomicExch(lock, 0);
}

KERNEL tickets(float* x, unsigned* next, volatile unsigned* serving, int work) {
    __shared__ unsigned mine;
    if (threadIdx.x == 0) {
        mine = atomicAdd(next, 1);
        while (*serving != mine) {}
    }
    __syncthreads();
    x[threadIdx.x] = busy(x[threadIdx.x], work);
    __syncthreads();
    if (threadIdx.x == 0) *serving = mine + 1;
}

#if __CUDA_ARCH__ >= 900
__device__ void take_turns(float* x, int work, int steps, bool is_split) {
    auto cluster = cg::this_cluster();
    float* own = x + cg::this_grid().thread_rank();
    float v = *own;
    for (int step = 0; step < steps; step++) {
        if (is_split) cluster.barrier_arrive();
        if (cluster.block_rank() == step % 4) v = busy(v, work);
        if (is_split) cluster.barrier_wait(); else cluster.sync();
    }
    *own = v;
}

KERNEL __cluster_dims__(4) cluster_row(float* x, int work, int steps) {
    take_turns(x, work, steps, false);
}

KERNEL __cluster_dims__(2, 2) cluster_square(float* x, int work, int steps) {
    take_turns(x, work, steps, false);
}

// A block arrives before it works, so the work of two steps overlaps.
KERNEL __cluster_dims__(4) cluster_split(float* x, int work, int steps) {
    take_turns(x, work, steps, true);
}

KERNEL __cluster_dims__(4) cluster_deserted(float* x, int work) {
    if (blockIdx.x % 4 == 0) {
        x[GID] = busy(x[GID], work);
        return;
    }
    cg::this_cluster().sync();
    x[GID] = busy(x[GID], work);
}
#endif
