// Kernels that take structs by value.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

enum class Mode : unsigned char { copy, add };
enum Side { left, right };
enum class Sign : short { minus = -1 };
typedef struct { short a; double b; } Pair;
struct Base { int id; };
struct Empty {};

template <class T, int N> class View : public Base, Empty {
  T *data;
  long strides[N];

public:
  static int count;
  int id;
};

struct Plain {
  char c; bool flag; Mode mode; Sign sign; Side side;
  __half h; __nv_bfloat16 b;
  dim3 shape; float4 v;
  union { int i; float f; };
  struct { unsigned short inner; };
  int low : 3, high : 9;
  const volatile size_t n;
  int grid[2][3];
  Pair pairs[2];
  int (*rows)[4];
};

struct Odd { View<float, 2> parts[2]; const float &scale; __int128 wide; int last; };
struct Huge { unsigned char bytes[60][60]; };

#ifdef MEMBER
__global__ void one(int n, const __grid_constant__ Plain p, void *out) {
  auto value = p.MEMBER;
  *(decltype(value) *)out = value;
}
#else
__global__ void plain(int n, const __grid_constant__ Plain p, float *out, __half h, Empty) {
  *out = p.f;
}
__global__ void odd(Odd, float2 v) {}
extern "C" __global__ void huge(Huge unused, Huge h, int *out) { *out = h.bytes[1][2]; }
template <class... T> __global__ void pack(T... each) {}
template __global__ void pack(Pair, int, Base);
template <class F> __global__ void each(F f) { f(threadIdx.x); }
namespace v2 { namespace { __global__ void hidden(Pair p, int *out) { *out = p.a; } } }

void launch(float *x, int n) {
  each<<<1, 32>>>([n, x] __device__(int i) { x[i] = n; });
  v2::hidden<<<1, 1>>>({}, nullptr);
}
#endif
