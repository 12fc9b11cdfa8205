// Adds to lambda each amplitude of psi times the weight of its outcome in a marginal.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let row = (item >> launch.state_bits) << countOneBits(launch.kept);
        lambda[item] += weights[row + packed_bits(item, launch.kept)] * psi[item];
    }
}
