// Kernels that share memory with each other, or reach it through stored pointers.
#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL add(const float* a, const float* b, float* c) { c[ID] = a[ID] + b[ID]; }
KERNEL count_up(int* index) { index[ID] = ID; }
KERNEL strided(int* index, int step) { index[ID] = ID * step; }
KERNEL count_and_scale(int* index, float* y, float factor) { index[ID] = ID; y[ID] *= factor; }
KERNEL gather(const int* index, const int* in, int* out) { out[ID] = in[index[ID]]; }
KERNEL mix(const int* in, int* out) { out[ID] = (5 * in[ID] + out[ID] + ID) % 64; }
KERNEL scatter_add(const int* index, float* y) { atomicAdd(y + index[ID], 1.f); }
KERNEL if_positive(const int* x, float* y) { if (x[ID] > 0) y[ID] = 1; }
KERNEL previous(const float* x, float* y) { y[ID] = x[(int)ID - 1]; }
KERNEL length(const float* begin, const float* end, int* out) { *out = end - begin; }

KERNEL through_alias(int* written, const volatile int* read, float* y) {
    written[ID] = 32 * ID;
    y[read[ID]] = 1;
}

KERNEL sum_rows(float** rows, int count, float* out) {
    float sum = 0;
    for (int row = 0; row < count; row++) sum += rows[row][ID];
    out[ID] = sum;
}
KERNEL point_at(int** table, int* target) { *table = target; }
KERNEL count_through(int** table) { (*table)[ID] = ID; }

__device__ int step;
KERNEL raise_step() { step += 8; }
KERNEL use_step(float* y) { y[ID * step] = 1; }

KERNEL make_row(int** table) {
    int* row = (int*)malloc(32 * sizeof(int));
    for (int at = 0; at < 32; at++) row[at] = 8 * at;
    *table = row;
}
KERNEL use_row(int** table, float* y) { y[(*table)[ID]] = 1; }

struct View { float* data; int rows, columns; };
KERNEL fill(View view) { if (threadIdx.x < view.columns) view.data[threadIdx.x] = 7; }

struct Problem { View in, out; int strides[2]; double scale; };
KERNEL scale(Problem p) {
    if (blockIdx.x >= p.out.rows) return;
    if (threadIdx.x >= p.out.columns) return;
    p.out.data[blockIdx.x * p.strides[1] + threadIdx.x] =
        p.scale * p.in.data[blockIdx.x * p.strides[0] + threadIdx.x];
}

namespace settings { __constant__ Problem shared; }
KERNEL stride_by_constant(float* y) { y[ID * settings::shared.strides[1]] = 1; }
KERNEL scale_by_constant() {
    const Problem& p = settings::shared;
    if (ID < p.out.columns) p.out.data[ID * p.strides[1]] = p.scale;
}

__device__ int first[1] = {11}, second[1] = {22};
__device__ int* current;
KERNEL publish_first(int** table) { *table = first; }
KERNEL peek(int** table, int* out) { out[0] = **table; out[1] = second[0]; }
KERNEL peek_current(int* out) { *out = current[1]; }

struct Shape { __device__ virtual int sides() { return 0; } };
struct Square : Shape { __device__ int sides() override { return 4; } };
KERNEL make_square(Shape** shape) { *shape = new Square; }
KERNEL count_sides(Shape** shape, int* out) { *out = (*shape)->sides(); }

KERNEL copy4(const float4* in, float4* out) { out[ID] = in[ID]; }
KERNEL fill_index(View view) { ((int*)view.data)[ID] = ID * view.rows; }
