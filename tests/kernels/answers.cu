// Ordinary kernels on which a sample can go wrong.
#define KERNEL extern "C" __global__ void
#define GID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL spmv(const int* start, const int* column, const float* value, const float* x, float* y, int n) {
    int row = GID;
    if (row >= n) return;
    float sum = 0;
    for (int j = start[row]; j < start[row + 1]; j++) sum += value[j] * x[column[j]];
    y[row] = sum;
}

KERNEL lowest(float* best) {
    float mine = 1 + (GID * 2654435761u >> 8) * 1e-7f;
    int seen = __float_as_int(*best);
    while (mine < __int_as_float(seen)) {
        int expected = seen;
        if ((seen = atomicCAS((int*)best, expected, __float_as_int(mine))) == expected) break;
    }
}

KERNEL mostly_idle(const float* x, float* y, int n) {
    for (int i = GID; i < n; i += gridDim.x * blockDim.x) {
        float sum = 0;
        for (int k = 0; k < 200; k++) sum += sinf(x[i] * k);
        y[i] = sum;
    }
}

KERNEL flag(const float* x, int* changed, int n) {
    if (GID < n && x[GID] >= 0) *changed = 1;
}

KERNEL one_line(const float* table, float* out, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += __ldcg(table + (k & 7));
    if (sum == 1234.5f) out[GID] = sum;
}

KERNEL reread(const float* x, float* out, int width, int passes) {
    const float* row = x + (size_t)blockIdx.x * width;
    float sum = 0;
    for (int p = 0; p < passes; p++)
        for (int j = threadIdx.x; j < width; j += blockDim.x) sum += row[j] * (sum + p);
    out[GID] = sum;
}

KERNEL product(const float* a, const float* b, float* c, int n) {
    int column = GID, row = blockIdx.y * blockDim.y + threadIdx.y;
    for (int k = 0; k < n; k++) c[row * n + column] += 1.5f * a[row * n + k] * b[k * n + column];
}

KERNEL row_sums(const float* a, const float* x, float* y, int n) {
    for (int k = 0; k < n; k++) y[GID] += a[GID * n + k] * x[k];
}

KERNEL chains(float* y, int trips) {
    float a = y[GID], b = a + 1, c = a + 2, d = a + 3;
#pragma unroll 1
    for (int t = 0; t < trips; t++)
#pragma unroll
        for (int j = 0; j < 64; j++) a = a * a + 1, b = b * b + 1, c = c * c + 1, d = d * d + 1;
    y[GID] = a + b + c + d;
}
