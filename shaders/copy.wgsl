// Copies a row of 2^row_bits amplitudes for each sample, times -i if it `turns`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let sample = item >> launch.row_bits;
        let offset = item & low_bits(launch.row_bits);
        let value = originals[sample * launch.original_stride + offset];
        copies[sample * launch.copy_stride + offset] = select(value, complex(value.y, -value.x), launch.turns != 0u);
    }
}
