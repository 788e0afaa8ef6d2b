// Kernels that are hard on a closed form: sizes far apart, uneven blocks, sizes with a limit, hot
// lines, and data about as large as a cache. The equations were developed on these.
#define KERNEL extern "C" __global__ void
#define GID (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

KERNEL convolve(const float* in, const float* weights, float* out, int n, int k) {
    int x = GID, y = ROW;
    float sum = 0;
    for (int i = 0; i < k; i++)
        for (int j = 0; j < k; j++) sum += in[(y + i) * (n + k - 1) + x + j] * weights[i * k + j];
    out[y * n + x] = sum;
}

KERNEL thin_product(const float* a, const float* b, float* c, int m, int n, int k) {
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[ROW * k + i] * b[i * n + GID];
    c[ROW * n + GID] = sum;
}

KERNEL lower_product(const float* l, const float* x, float* y, int n) {
    float sum = 0;
    for (int j = 0; j <= GID; j++) sum += l[(size_t)j * n + GID] * x[j];
    y[GID] = sum;
}

KERNEL later_pairs(const float* x, float* energy, int n) {
    float mine = x[GID], sum = 0;
    for (int j = blockIdx.x * blockDim.x; j < n; j++) sum += rsqrtf(fabsf(x[j] - mine) + 1);
    energy[GID] = sum;
}

KERNEL lower_square(const float* a, const float* b, float* c, int n) {
    float sum = 0;
    for (int k = 0; k <= ROW; k++) sum += a[ROW * n + k] * b[k * n + GID];
    c[ROW * n + GID] = sum;
}

KERNEL substitute(const float* l, float* b, int n, int m) {
    for (int i = 0; i < n; i++) {
        float rest = b[i * m + GID];
        for (int j = 0; j < i; j++) rest -= l[i * n + j] * b[j * m + GID];
        b[i * m + GID] = rest / l[i * n + i];
    }
}

// It has room for 32 taps.
KERNEL filter(const float* x, const float* weights, float* y, int n, int taps) {
    __shared__ float held[32];
    if (threadIdx.x < taps) held[threadIdx.x] = weights[threadIdx.x];
    __syncthreads();
    float sum = 0;
    for (int j = 0; j < taps; j++) sum += held[j] * x[GID + j];
    y[GID] = sum;
}

KERNEL one_line(const float* table, float* out, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += __ldcg(table + (k & 7));
    if (sum == 1234.5f) out[GID] = sum;
}

KERNEL mark(const float* x, float* y, int* changed, int n) {
    y[GID] = 2 * x[GID];
    *changed = 1;
}

KERNEL reread(const float* x, float* out, int width, int passes) {
    const float* row = x + (size_t)blockIdx.x * width;
    float sum = 0;
    for (int p = 0; p < passes; p++)
        for (int j = threadIdx.x; j < width; j += blockDim.x) sum += row[j] * (sum + p);
    out[GID] = sum;
}

KERNEL product(const float* a, const float* b, float* c, int n) {
    for (int k = 0; k < n; k++) c[ROW * n + GID] += 1.5f * a[ROW * n + k] * b[k * n + GID];
}

KERNEL row_sums(const float* a, const float* x, float* y, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[GID * n + k] * x[k];
    y[GID] = sum;
}

KERNEL upper_rows(float* a, const float* x, int n) {
    for (int j = blockIdx.x + threadIdx.x; j < n; j += blockDim.x) a[(size_t)blockIdx.x * n + j] *= x[j];
}

KERNEL eliminate(float* a, int n, int systems) {
    float* mine = a + GID;
    for (int k = 0; k < n; k++)
        for (int i = k + 1; i < n; i++)
            mine[((size_t)i * n + k) * systems] /= mine[((size_t)k * n + k) * systems];
}

// It has room for rows of 512.
KERNEL smooth_row(float* x, int rows, int width) {
    __shared__ float row[513];
    float* mine = x + (size_t)blockIdx.x * width;
    for (int j = threadIdx.x; j < width; j += blockDim.x) row[j] = mine[j];
    __syncthreads();
    for (int j = threadIdx.x; j < width; j += blockDim.x) mine[j] = row[j] + row[j + 1];
}

KERNEL triad(const float* a, const float* b, float* c, int n) {
    if (GID < n) c[GID] = a[GID] + 3 * b[GID];
}
