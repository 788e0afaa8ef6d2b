// Kernels of the same kinds as awkward.cu, which the equations of formulas were not developed on.
#define KERNEL extern "C" __global__ void
#define GID (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

KERNEL pool(const float* in, float* out, int n, int k) {
    float most = 0;
    for (int i = 0; i < k; i++)
        for (int j = 0; j < k; j++)
            most = fmaxf(most, in[((size_t)ROW * k + i) * n * k + GID * k + j]);
    out[ROW * n + GID] = most;
}

KERNEL nearest(const float* points, const float* centres, float* out, int n, int k, int d) {
    float least = 1e30f;
    for (int c = 0; c < k; c++) {
        float sum = 0;
        for (int j = 0; j < d; j++) {
            float gap = points[j * n + GID] - centres[c * d + j];
            sum += gap * gap;
        }
        least = fminf(least, sum);
    }
    out[GID] = least;
}

KERNEL dense(const float* x, const float* w, float* y, int batch, int outputs, int inputs) {
    float sum = 0;
    for (int i = 0; i < inputs; i++) sum += x[blockIdx.y * inputs + i] * w[i * outputs + GID];
    y[blockIdx.y * outputs + GID] = fmaxf(sum, 0);
}

KERNEL horner(const double* c, double* x, int n, int degree) {
    double sum = 0, at = x[GID];
    for (int j = 0; j <= degree; j++) sum = sum * at + c[j];
    x[GID] = sum;
}

KERNEL gravity(const float4* bodies, float* pull, int n) {
    float4 me = bodies[GID];
    float sum = 0;
    for (int j = 0; j < n; j++) {
        float4 b = bodies[j];
        float x = b.x - me.x, y = b.y - me.y, z = b.z - me.z;
        sum += b.w * rsqrtf(x * x + y * y + z * z + 1e-3f);
    }
    pull[GID] = sum;
}

KERNEL laplace(const float* u, float* v, int n) {
    size_t x = GID, y = ROW, z = blockIdx.z * blockDim.z + threadIdx.z, at = (z * n + y) * n + x;
    if (x < 1 || y < 1 || z < 1 || x > n - 2 || y > n - 2 || z > n - 2) return;
    v[at] = u[at - 1] + u[at + 1] + u[at - n] + u[at + n] + u[at - n * n] + u[at + n * n];
}

KERNEL prefix(const float* x, float* y, int n) {
    float sum = 0;
    for (int j = 0; j < GID; j++) sum += x[j];
    y[GID] = sum;
}

KERNEL causal(const float* q, const float* k, float* scores, int n, int d) {
    if (GID > ROW) return;
    float sum = 0;
    for (int j = 0; j < d; j++) sum += q[ROW * d + j] * k[j * n + GID];
    scores[ROW * n + GID] = sum;
}

KERNEL covariance(const float* data, float* out, int m, int n) {
    for (int other = GID; other < m; other++) {
        float sum = 0;
        for (int i = 0; i < n; i++) sum += data[i * m + GID] * data[i * m + other];
        out[other * m + GID] = sum;
    }
}

KERNEL poll(const volatile int* counters, int* out, int n, int times) {
    int sum = 0;
    for (int t = 0; t < times; t++) sum += counters[t % 2 * 32];
    out[GID] = sum;
}

KERNEL last_writer(int* owners, int n) { owners[blockIdx.x % 4 * 32] = GID; }

KERNEL total(const float* x, float* sum, int n) { atomicAdd(sum, x[GID]); }

KERNEL normalise(const float* x, float* y, int rows, int width) {
    size_t start = (size_t)blockIdx.x * width;
    float sum = 0;
    for (int j = threadIdx.x; j < width; j += blockDim.x) sum += x[start + j] * x[start + j];
    for (int lanes = 16; lanes; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
    for (int j = threadIdx.x; j < width; j += blockDim.x) y[start + j] = x[start + j] * rsqrtf(sum);
}

KERNEL table_sum(const float* table, float* out, int size) {
    float sum = 0;
    for (int j = threadIdx.x; j < size; j += blockDim.x) sum += table[j] * blockIdx.x;
    out[GID] = sum;
}

KERNEL column_sums(const float* a, float* sums, int n, int rows) {
    if (GID >= n) return;
    float sum = 0;
    for (int i = 0; i < rows; i++) sum += a[(size_t)i * n + GID];
    sums[GID] = sum;
}

KERNEL halving(const float* x, float* y, int n) {
    float sum = 0;
    for (int stride = n / 2; stride; stride /= 2) sum += x[GID ^ stride];
    y[GID] = sum;
}

KERNEL mirror(float* a, int n) {
    if (GID < ROW) a[ROW * n + GID] = a[GID * n + ROW];
}

KERNEL blend(const float* images, float* canvas, int n, int layers) {
    float value = canvas[GID];
    for (int j = 0; j < layers; j++) value = 0.5f * (value + images[j * n + GID]);
    canvas[GID] = value;
}

KERNEL correlate(const float* x, float* out, int n) {
    float sum = 0;
    for (int j = threadIdx.x; j + blockIdx.x < n; j += blockDim.x) sum += x[j] * x[j + blockIdx.x];
    out[GID] = sum;
}

KERNEL moving_mean(const float* x, float* y, int n, int window) {
    float sum = 0;
    for (int j = 0; j < window; j++) sum += x[GID + j];
    y[GID] = sum / window;
}
