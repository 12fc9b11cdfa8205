// The probabilities in the blocks that the host chose.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let amplitude = psi[starts[item >> launch.block_bits] + (item & low_bits(launch.block_bits))];
        found[item] = overlap(amplitude, amplitude);
    }
}
