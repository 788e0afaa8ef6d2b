// Two ways to transpose an n x n matrix, with n a multiple of 32.
//
//   gpusim predict examples/transpose.cu --kernel naive --device a100-sxm4-40gb
//       --grid 64,64 --block 32,8 --arg n=2048
//
// Then try --kernel tiled, and --kernel tiled -D PAD=0 for its bank conflicts.

#include <cstdio>

#ifndef PAD
#define PAD 1
#endif

constexpr int TILE = 32, ROWS = 8;

// A warp reads one row, but writes one column: 32 sectors for each store.
__global__ void naive(float *out, const float *in, int n) {
    int x = blockIdx.x * TILE + threadIdx.x;
    int y = blockIdx.y * TILE + threadIdx.y;
    for (int j = 0; j < TILE; j += ROWS)
        out[x * n + y + j] = in[(y + j) * n + x];
}

// The tile turns in shared memory, so a warp both reads and writes rows.
__global__ void tiled(float *out, const float *in, int n) {
    __shared__ float tile[TILE][TILE + PAD];
    int tx = threadIdx.x, ty = threadIdx.y;
    int x = blockIdx.x * TILE, y = blockIdx.y * TILE;
    for (int j = 0; j < TILE; j += ROWS)
        tile[ty + j][tx] = in[(y + ty + j) * n + x + tx];
    __syncthreads();
    for (int j = 0; j < TILE; j += ROWS)
        out[(x + ty + j) * n + y + tx] = tile[tx][ty + j];
}

// gpusim does not run main(): the command line gives the launch.
int main() {
    const int n = 2048;
    float *in, *out;
    const size_t bytes = sizeof(float) * n * n;
    if (cudaMallocManaged(&in, bytes) || cudaMallocManaged(&out, bytes)) return 1;
    for (int i = 0; i < n * n; i++) in[i] = i;
    dim3 grid(n / TILE, n / TILE), block(TILE, ROWS);
    naive<<<grid, block>>>(out, in, n);
    tiled<<<grid, block>>>(out, in, n);
    if (cudaDeviceSynchronize()) return 1;
    printf("out[1] = %g, in[n] = %g\n", out[1], in[n]);
}
