// The total and the largest probability of each block of consecutive amplitudes.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = item_of(group, thread);
    let block = min(item, launch.end - 1u) >> launch.lane_bits;
    let lane = item & low_bits(launch.lane_bits);
    var own = vec2<real>();
    for (var offset = lane; offset < (1u << launch.block_bits); offset += 1u << launch.lane_bits) {
        let amplitude = psi[(block << launch.block_bits) + offset];
        let probability = overlap(amplitude, amplitude);
        own = vec2(own.x + probability, max(own.y, probability));
    }
    let result = combine_lanes(thread, own);
    if lane == 0u && item < launch.end {
        blocks[launch.blocks_at + block] = result;
    }
}
