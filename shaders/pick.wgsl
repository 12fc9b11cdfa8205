// Finishes each draw inside the block that the host chose for it. A block's amplitudes differ in the
// positions of `block_mask`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let start = starts[item];
        let rest = rests[item];
        var passed = real();
        // If rounding leaves the draw past the block's end, the last possible state stands.
        var picked = 0u;
        var offset = 0u;
        // The loop ends only at its head. Where threads leave one elsewhere and at different times, SwiftShader goes
        // on changing the values of those that have left.
        var goes_on = true;
        while goes_on {
            let amplitude = psi[start + offset];
            let probability = overlap(amplitude, amplitude);
            picked = select(picked, offset, probability > 0.0);
            passed += probability;
            offset = (offset - launch.block_mask) & launch.block_mask;
            goes_on = offset != 0u && passed <= rest;
        }
        found[item] = picked;
    }
}
