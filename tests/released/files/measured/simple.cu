// The kernels of the simple_kernels set, written from their descriptions.

#define GLOBAL_X (blockIdx.x * blockDim.x + threadIdx.x)
#define GLOBAL_Y (blockIdx.y * blockDim.y + threadIdx.y)

typedef const float *__restrict__ Input;
typedef float *__restrict__ Output;

extern "C" __global__ void vector_add(Input a, Input b, Output c, int n) {
  int g = GLOBAL_X;
  if (g < n) c[g] = a[g] + b[g];
}

extern "C" __global__ void saxpy(float scale, Input a, Input b, Output c, int n) {
  int g = GLOBAL_X;
  if (g < n) c[g] = scale * a[g] + b[g];
}

extern "C" __global__ void vector_add_divergent(Input a, Input b, Output c, int n) {
  int g = GLOBAL_X;
  if (g >= n) return;
  float extra = 0;
  if (g % 2 == 0) {
#pragma unroll 16
    for (int i = 0; i < 128; i++) extra += 1e-4f * i;
  }
  c[g] = a[g] + b[g] + extra;
}

extern "C" __global__ void strided_copy_8(Input a, Output c, int n) {
  int i = GLOBAL_X * 8;
  if (i < n) c[i] = a[i];
}

extern "C" __global__ void random_access(Input a, const int *__restrict__ in, Output c, int n) {
  int g = GLOBAL_X;
  if (g < n) c[g] = a[in[g]];
}

extern "C" __global__ void naive_transpose(Input a, Output c, int n) {
  int x = GLOBAL_X, y = GLOBAL_Y;
  if (x < n && y < n) c[x * n + y] = a[y * n + x];
}

extern "C" __global__ void shared_transpose(Input a, Output c, int n) {
  __shared__ float tile[32][33];
  int tx = threadIdx.x, ty = threadIdx.y;
  int x = blockIdx.x * 32 + tx, y = blockIdx.y * 32 + ty;
  if (x < n && y < n) tile[ty][tx] = a[y * n + x];
  __syncthreads();
  x = blockIdx.y * 32 + tx, y = blockIdx.x * 32 + ty;
  if (x < n && y < n) c[y * n + x] = tile[tx][ty];
}

extern "C" __global__ void matmul_naive(Input a, Input b, Output c, int n) {
  int x = GLOBAL_X, y = GLOBAL_Y;
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
  c[y * n + x] = sum;
}

extern "C" __global__ void matmul_tiled(Input a, Input b, Output c, int n) {
  __shared__ float as[32][32], bs[32][32];
  int tx = threadIdx.x, ty = threadIdx.y;
  int x = blockIdx.x * 32 + tx, y = blockIdx.y * 32 + ty;
  float sum = 0;
  for (int p = 0; p < n; p += 32) {
    as[ty][tx] = y < n && p + tx < n ? a[y * n + p + tx] : 0;
    bs[ty][tx] = p + ty < n && x < n ? b[(p + ty) * n + x] : 0;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 32; k++) sum += as[ty][k] * bs[k][tx];
    __syncthreads();
  }
  if (x < n && y < n) c[y * n + x] = sum;
}

__device__ __forceinline__ void store_block_sum(float value, Output c) {
  extern __shared__ float partial[];
  int t = threadIdx.x;
  partial[t] = value;
  __syncthreads();
  for (int s = blockDim.x / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    __syncthreads();
  }
  if (t == 0) c[blockIdx.x] = partial[0];
}

extern "C" __global__ void reduce_sum(Input a, Output c, int n) {
  int i = blockIdx.x * blockDim.x * 2 + threadIdx.x, j = i + blockDim.x;
  float sum = 0;
  if (i < n) sum += a[i];
  if (j < n) sum += a[j];
  store_block_sum(sum, c);
}

extern "C" __global__ void dot_product(Input a, Input b, Output c, int n) {
  int i = blockIdx.x * blockDim.x * 2 + threadIdx.x, j = i + blockDim.x;
  float sum = 0;
  if (i < n) sum += a[i] * b[i];
  if (j < n) sum += a[j] * b[j];
  store_block_sum(sum, c);
}

extern "C" __global__ void histogram(const unsigned *__restrict__ in, unsigned *__restrict__ counts,
                                     int n) {
  extern __shared__ unsigned bins[];
  int g = GLOBAL_X, t = threadIdx.x;
  if (t < 256) bins[t] = 0;
  __syncthreads();
  if (g < n) atomicAdd(&bins[in[g] & 255], 1);
  __syncthreads();
  if (t < 256) atomicAdd(&counts[t], bins[t]);
}

template <int M> __device__ __forceinline__ void convolve(Input a, Input weights, Output c, int n) {
  int x = GLOBAL_X, y = GLOBAL_Y;
  if (x >= n - M + 1 || y >= n - M + 1) return;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < M; i++)
#pragma unroll
    for (int j = 0; j < M; j++) sum += a[(y + i) * n + x + j] * weights[i * M + j];
  c[y * n + x] = sum;
}

extern "C" __global__ void conv2d_3x3(Input a, Input weights, Output c, int n) {
  convolve<3>(a, weights, c, n);
}

extern "C" __global__ void conv2d_7x7(Input a, Input weights, Output c, int n) {
  convolve<7>(a, weights, c, n);
}

extern "C" __global__ void atomic_hotspot(unsigned *counter, int iters) {
  for (int i = 0; i < iters; i++) atomicAdd(counter, 1);
}
