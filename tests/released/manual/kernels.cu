// Stands for the reader's own file, where the manual says kernels.cu.
__global__ void blur(float *out, const float *in) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, width = gridDim.x * blockDim.x;
    int i = row * width + blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = (in[i] + in[i + 1] + in[i + 2]) / 3;
}
