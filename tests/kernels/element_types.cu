// Kernels that take their buffers for one type, and kernels that reinterpret them on purpose.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define T threadIdx.x

KERNEL floats(const float* a, float* b) { b[T] = a[T] + 1; }
KERNEL doubles(const double* a, double* b) { b[T] = a[T] + 1; }
KERNEL halves(const __half* a, __half* b) { b[T] = __hadd(a[T], a[T]); }
KERNEL pairs(const __half2* a, __half2* b) { b[T] = __hadd2(a[T], a[T]); }
KERNEL brains(const __nv_bfloat16* a, float* b) { b[T] = __bfloat162float(a[T]) + 1; }
KERNEL quads(const float4* a, float* b) { float4 v = a[T]; b[T] = v.x * v.y + v.z * v.w; }
KERNEL logs(const float* a, float* b) { b[T] = logf(a[T]); }
KERNEL integers(const int* a, int* b) { b[T] = 3 * a[T] + 1; }
KERNEL shorts(const short* a, int* b) { b[T] = 3 * a[T] + 1; }
KERNEL longs(const long long* a, long long* b) { b[T] = 3 * a[T] + 1; }
KERNEL tiled(const float* a, float* b) {
    __shared__ float tile[32];
    tile[T] = a[T];
    __syncthreads();
    b[T] = tile[31 - T] * 3;
}
KERNEL sums(const float* a, float* b) { atomicAdd(b, a[T]); }
KERNEL counts(const float* a, int* b) { atomicAdd(b + T, 1); }
KERNEL gather(const int* a, float* b) { b[a[T]] = 1; }
KERNEL if_negative(const float* a, float* b) { if (a[T] < 0) b[T] = 1; }
KERNEL rows(float** a, float* b) { b[T] = a[0][T] + 1; }
__constant__ float weights[64];
KERNEL weighted(const float* a, float* b) { b[T] = a[T] * weights[T]; }

KERNEL copy(const float* a, float* b) { b[T] = a[T]; }
KERNEL copy_wide(const uint4* a, uint4* b) { b[T] = a[T]; }
KERNEL copy_tiled(const float* a, float* b) {
    __shared__ float tile[32];
    tile[T] = a[T];
    __syncthreads();
    b[T] = tile[31 - T];
}
KERNEL byte_sums(const unsigned char* a, int* b) { b[T] = a[T] + a[T + 32]; }
KERNEL exponents(const float* a, int* b) { b[T] = __float_as_int(a[T]) >> 23; }
KERNEL next_up(const float* a, float* b) { b[T] = __int_as_float(__float_as_int(a[T]) + 1); }
KERNEL from_bits(const unsigned* a, float* b) { b[T] = __uint_as_float(a[T]) + 1; }
KERNEL greatest(const float* a, float* b) { atomicMax((int*)b, __float_as_int(a[T] + 1)); }
KERNEL short_pairs(const short2* a, int* b) {
    int word = ((const int*)a)[T];
    b[T] = short(word) * 3 + (word >> 16);
}
KERNEL carried(const float4* a, __half2* b) {
    float4 words = a[T];
    b[T] = __hadd2(*(__half2*)&words.x, *(__half2*)&words.w);
}
struct Item { int count; float price; };
KERNEL items(const Item* a, float* b) { b[T] = a[T].count * a[T].price; }

struct View { float* data; int rows, columns; };
KERNEL fill(View view) { if (T < view.columns) view.data[T] = 7; }
