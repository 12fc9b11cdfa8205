// Sums probabilities over the `looped` positions. What remains is laid out as [sample][part][outcome],
// where the `kept` positions spell the outcome and all others the part.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    if item < launch.end {
        let spread = low_bits(launch.state_bits) & ~launch.looped;
        let sample = item >> countOneBits(spread);
        let base = spread_bits(item, spread);
        var sum = real();
        var offset = 0u;
        loop {
            let amplitude = psi[(sample << launch.state_bits) + base + offset];
            sum += overlap(amplitude, amplitude);
            continuing {
                offset = (offset - launch.looped) & launch.looped;
                break if offset == 0u;
            }
        }
        let others = spread & ~launch.kept;
        let part = packed_bits(base, others) << countOneBits(launch.kept);
        let at = (sample << countOneBits(spread)) + part + packed_bits(base, launch.kept);
        // With one part these are the results themselves, to which other buffers of the state add.
        if others == 0u {
            sum += sums[at];
        }
        sums[at] = sum;
    }
}
