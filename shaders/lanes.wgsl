// Groups of 2^lane_bits neighbouring threads work on one result.

var<workgroup> lane_results: array<vec2<real>, THREADS>;

// The sum of x and the maximum of y over a group, in a fixed order. Only its first thread gets them.
fn combine_lanes(thread: u32, own: vec2<real>) -> vec2<real> {
    var result = own;
    for (var gap = (1u << launch.lane_bits) >> 1u; gap > 0u; gap >>= 1u) {
        let lane = thread & low_bits(launch.lane_bits);
        if lane >= gap && lane < 2u * gap {
            lane_results[thread] = result;
        }
        workgroupBarrier();
        if lane < gap {
            let other = lane_results[thread + gap];
            result = vec2(result.x + other.x, max(result.y, other.y));
        }
    }
    return result;
}
