// Scales the amplitudes that meet a condition, and clears the others.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        var value = complex();
        if (item & launch.mask) == launch.expected {
            value = times(factors[0], psi[item]);
        }
        psi[item] = value;
    }
}
