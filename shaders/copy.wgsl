// Copies a row of 2^row_bits amplitudes for each sample.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let sample = item >> launch.row_bits;
        let offset = item & low_bits(launch.row_bits);
        copies[sample * launch.copy_stride + offset] = originals[sample * launch.original_stride + offset];
    }
}
