// Adds up partial sums, laid out as [sample][part][slot].

// Short inner sums keep the rounding of a long one small.
const INNER = 32u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    let result = min(item, launch.end - 1u) >> launch.lane_bits;
    let lane = item & low_bits(launch.lane_bits);
    let lanes = 1u << launch.lane_bits;
    let sample = result / launch.slots;
    let slot = result % launch.slots;
    var sum = real();
    for (var start = lane; start < launch.parts; start += INNER * lanes) {
        var inner = real();
        for (var part = start; part < min(start + INNER * lanes, launch.parts); part += lanes) {
            inner += partials[(sample * launch.parts + part) * launch.slots + slot];
        }
        sum += inner;
    }
    let total = combine_lanes(thread, vec2(sum, real())).x;
    if lane == 0u && item < launch.end {
        sums[launch.sums_at + sample * launch.sums_stride + slot] += total;
    }
}
