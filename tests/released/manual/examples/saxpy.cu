// y = a x + y: little arithmetic for many bytes, so the copies decide whether the GPU pays.

__global__ void saxpy(float a, const float *x, float *y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = a * x[i] + y[i];
}
