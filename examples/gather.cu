// The contents of `index` decide the addresses, and so the time. gpusim asks for them.

__global__ void gather(float *out, const float *table, const int *index, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = table[index[i]];
}
