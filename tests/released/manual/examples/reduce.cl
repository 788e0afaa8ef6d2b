// Each work-group sums its part of x. `partial` needs 4 bytes for each work-item.
__kernel void reduce(__global const float *x, __global float *sums, __local float *partial, int n) {
    int at = get_local_id(0);
    partial[at] = get_global_id(0) < n ? x[get_global_id(0)] : 0.0f;
    for (int apart = get_local_size(0) / 2; apart > 0; apart /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (at < apart) partial[at] += partial[at + apart];
    }
    if (at == 0) sums[get_group_id(0)] = partial[0];
}
